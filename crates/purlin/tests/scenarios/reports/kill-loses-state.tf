resource "terraform_data" "quick" { count = 3 }
resource "terraform_data" "slow" {
  depends_on = [terraform_data.quick]
  provisioner "local-exec" { command = "touch reached; while [ -e reached ]; do sleep 0.05; done" }
}
