variable "name" {
  description = "Whom to greet."
  type        = string

  validation {
    condition     = trimspace(var.name) != ""
    error_message = "A name cannot be blank."
  }
}

resource "terraform_data" "message" {
  input = "Hello, ${var.name}!"
}

output "text" {
  description = "The greeting, as stored."
  value       = terraform_data.message.output
}
