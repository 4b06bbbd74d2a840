resource "terraform_data" "updated" {
  input = [sensitive("new"), local_sensitive_file.drifted.id]
}

resource "null_resource" "replaced" {
  triggers = { edition = 2 }

  lifecycle {
    create_before_destroy = true
  }
}

resource "terraform_data" "new_name" {}

moved {
  from = terraform_data.renamed
  to   = terraform_data.new_name
}

removed {
  from = terraform_data.forgotten

  lifecycle {
    destroy = false
  }
}

resource "terraform_data" "tainted" {}

resource "terraform_data" "shrunk" {
  count = 1
}

resource "local_sensitive_file" "drifted" {
  filename = "drifted.txt"
  content  = "text"
}

output "revealed" {
  value = "new"
}
