terraform {
  required_providers {
    null  = { source = "hashicorp/null", version = ">= 3, < 9" }
    clock = { source = "hashicorp/time" }
  }
}

provider "null" {}

provider "null" {
  alias = "other"
}

provider "tls" {
  proxy {
    from_env = false
  }
}

variable "names" {
  description = "Who <gets> one & why"
  type        = set(string)
  default     = ["b", "a"]

  validation {
    condition     = length(var.names) > 0
    error_message = "Give a name."
  }
}

variable "secret" {
  type      = string
  sensitive = true
}

variable "settings" {
  type    = object({ size = optional(number, 1.5), tags = optional(map(string)) })
  default = {}
}

variable "passing" {
  ephemeral = true
  default   = "by"
}

variable "old" {
  default    = null
  deprecated = "Use names."
}

locals {
  nested = { list = [1, 2], "a b" = { c = true } }
}

resource "random_password" "kept" {
  length = 8
}

resource "tls_private_key" "key" {
  algorithm = "ED25519"
}

resource "tls_cert_request" "request" {
  private_key_pem = tls_private_key.key.private_key_pem

  subject {
    common_name = "example.com"
  }
}

resource "terraform_data" "many" {
  count = 11
  input = count.index

  lifecycle {
    postcondition {
      condition     = self.input >= 0
      error_message = "Negative."
    }
  }
}

resource "terraform_data" "mixed" {
  input = {
    secret  = var.secret
    unknown = [terraform_data.many[0].id, "known", { deep = terraform_data.many[1].id }]
    set     = toset([terraform_data.many[2].id, "x"])
    empty   = { list = [], object = {}, nothing = null }
    indexed = [local.nested["a b"].c, local.nested.list[1], local.nested.list[var.settings.size * 0]]
    splat   = terraform_data.many[*].input
    loop    = [for name in var.names : "${name} in ${path.module} of ${terraform.workspace}"]
    called  = provider::clock::rfc3339_parse("2020-01-01T00:00:00Z").year
    big     = 12345678901234567890.125
  }

  provisioner "local-exec" {
    command     = "true ${self.id}"
    environment = { A = "b" }
  }
}

resource "terraform_data" "constant" {
  input      = [1 + 2, "a${"b"}", [for n in [1, 2] : n * 2], true ? "taken" : var.secret]
  depends_on = [module.each["a"], terraform_data.many[3], data.local_file.now]
}

resource "terraform_data" "off" {
  lifecycle {
    enabled = false
  }
}

data "local_file" "now" {
  filename = "terraform.tfvars"
}

data "tls_public_key" "later" {
  private_key_pem = tls_private_key.key.private_key_pem
}

module "each" {
  source    = "./child"
  for_each  = var.names
  name      = each.key
  providers = { null = null, null.extra = null.other }
}

module "single" {
  source     = "./child"
  name       = module.each["a"].name
  providers  = { null = null.other, null.extra = null }
  depends_on = [terraform_data.many]
}

check "health" {
  data "local_file" "probe" {
    filename = "terraform.tfvars"
  }

  assert {
    condition     = data.local_file.probe.content == "never"
    error_message = "Unwell."
  }
}

output "secret" {
  value     = { inner = var.secret }
  sensitive = true
}

output "partly" {
  description = "Some of it is unknown"
  value       = [module.single.id, module.each["b"], keys(module.each), resource.terraform_data.many[0].input]
  depends_on  = [module.single]

  precondition {
    condition     = var.settings.size > 0
    error_message = "Too small."
  }
}

output "unknown" {
  value = terraform_data.mixed.id
}

output "nothing" {
  value = null
}
