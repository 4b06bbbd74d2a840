terraform {
  required_providers {
    lab = { source = "example.test/purlin/lab" }
  }
}

variable "key" {
  default = "first"
}

provider "lab" {
  token = "hush"
}

resource "lab_thing" "constant_blocks" {
  name     = "a"
  password = "hush"

  rules {
    port = "80"
  }

  rules {
    port = 443
    note = "secure"
  }
}

resource "lab_thing" "variable_blocks" {
  name  = "d"
  value = var.key

  rules {
    note = lab_thing.constant_blocks.id
  }
}

resource "lab_nested" "empty" {
  name = "b"
}

resource "lab_nested" "full" {
  name = "c"
  one  = { key = var.key, secret = "hush" }
  list = [{ key = sensitive("marked") }, { key = lab_thing.variable_blocks.id }]
  set  = [{ key = "a", secret = "hush" }]
  map  = { a = { key = var.key } }

  single_block {
    key = var.key
  }

  group_block {
    secret = "hush"
  }

  list_block {}

  dynamic "list_block" {
    for_each = [var.key]

    content {
      key = list_block.value
    }
  }

  set_block {
    key = var.key
  }

  map_block "a" {
    size = 2
  }

  any_block {
    data = [1, "a"]
  }
}
