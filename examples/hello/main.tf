# Uses only the built-in terraform_data resource, so nothing is downloaded, and nothing is created
# but a state file in this folder.

variable "names" {
  description = "Whom to greet."
  type        = set(string)
  default     = ["world", "Purlin"]
}

module "greeting" {
  source   = "./greeting"
  for_each = var.names

  name = each.key
}

output "greetings" {
  description = "The greeting for each name."
  value       = { for name, greeting in module.greeting : name => greeting.text }
}
