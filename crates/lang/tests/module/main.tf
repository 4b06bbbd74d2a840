# Never applied, so its attributes are unknown and of any type; tostring(...) gives a typed unknown.
resource "terraform_data" "later" {}

variable "secret" {
  default   = "hunter2"
  sensitive = true
}

variable "zones" {
  type    = list(string)
  default = ["a", "b", "c"]
}

variable "tags" {
  type    = map(string)
  default = { Name = "web", Env = "prod" }
}

variable "nothing" {
  type    = list(string)
  default = null
}

variable "servers" {
  type = list(object({
    name  = string
    port  = optional(number, 80)
    roles = optional(set(string), [])
    disk  = optional(object({ size = optional(number, 10) }))
  }))
  default = [
    { name = "web", roles = ["proxy", "app"], disk = {} },
    { name = "db", port = "5432" },
  ]
}

variable "token" {
  default   = "s3same"
  ephemeral = true
}
