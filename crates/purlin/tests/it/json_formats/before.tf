# OpenTofu cannot make a refresh-only plan with one of these, so the later edition has none.
ephemeral "random_password" "brief" {
  length = 8
}

resource "terraform_data" "updated" {
  input = "old"
}

resource "null_resource" "replaced" {
  triggers = { edition = 1 }
}

resource "terraform_data" "renamed" {}

resource "terraform_data" "deleted" {}

resource "terraform_data" "forgotten" {}

resource "terraform_data" "tainted" {}

resource "terraform_data" "shrunk" {
  count = 2
}

resource "local_sensitive_file" "drifted" {
  filename = "drifted.txt"
  content  = "text"
}

output "dropped" {
  value = 1
}

output "revealed" {
  value     = "old"
  sensitive = true
}
