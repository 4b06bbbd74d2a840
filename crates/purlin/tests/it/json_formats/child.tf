terraform {
  required_providers {
    null = { source = "hashicorp/null", configuration_aliases = [null.extra] }
  }
}

variable "name" {
  validation {
    condition     = var.name != ""
    error_message = "Empty."
  }
}

resource "null_resource" "extra" {
  provider = null.extra
  triggers = { name = var.name }
}

module "leaf" {
  source = "./leaf"
  count  = 2
}

output "name" {
  value = var.name
}

output "id" {
  value = module.leaf[0].id
}
