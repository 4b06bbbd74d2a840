"""The configurations that are measured, each a function from a size to files."""

Files = dict[str, str]

AWS_PROVIDER = """
provider "aws" {
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
}
"""

# For terraform-aws-modules/terraform-aws-vpc.
VPC_ARGUMENTS = """
  cidr               = "10.0.0.0/16"
  azs                = ["us-east-1a", "us-east-1b", "us-east-1c"]
  private_subnets    = ["10.0.1.0/24", "10.0.2.0/24", "10.0.3.0/24"]
  public_subnets     = ["10.0.101.0/24", "10.0.102.0/24", "10.0.103.0/24"]
  enable_nat_gateway = true
"""


def numbered_keys(count: int) -> str:
    """An expression for { k0 = 0, k1 = 1, ... }. One `range` makes at most 1,024 numbers."""
    thousand = f"range(t * 1000, min({count}, t * 1000 + 1000))"
    numbers = f"flatten([for t in range({count} / 1000) : {thousand}])"
    return f'{{ for i in {numbers} : "k${{i}}" => i }}'


def layers(width: int, depth: int, source: str) -> str:
    """`depth` resources of `width` instances, each reading its twin in the layer before."""
    text = f"locals {{\n  keys = {numbered_keys(width)}\n}}\n"
    for layer in range(depth):
        parent = f"terraform_data.l{layer - 1}[each.key].id" if layer else source
        text += f"""
resource "terraform_data" "l{layer}" {{
  for_each = local.keys
  input = {{
    name   = format("%s-%04d", each.key, each.value)
    parent = {parent}
    tags   = merge({{ team = "core" }}, {{ layer = "{layer}" }})
  }}
}}
"""
    return text


def modules(size: int) -> Files:
    root = f"""
module "cell" {{
  source = "./cell"
  count  = {size // 50}
  name   = "cell-${{count.index}}"
}}
output "heads" {{ value = module.cell[*].head }}
"""
    cell = f"""
variable "name" {{ type = string }}
{layers(10, 5, "var.name")}
output "head" {{ value = terraform_data.l4["k0"].id }}
"""
    return {"main.tf": root, "cell/main.tf": cell}


def wide(size: int) -> Files:
    return {"main.tf": layers(size // 2, 2, '"root"')}


def counted(kind: str, name: str, count: int, argument: str) -> str:
    return f'resource "{kind}" "{name}" {{\n  count = {count}\n  {argument}\n}}\n'


def null_resources(size: int) -> Files:
    return {"main.tf": counted("null_resource", "n", size, "triggers = { index = count.index }")}


def everyday(size: int) -> Files:
    triggers = """triggers = {
    name = random_pet.name[count.index].id
    key  = tls_private_key.key[count.index].public_key_openssh
  }"""
    resources = [
        counted("random_pet", "name", size // 4, ""),
        counted("tls_private_key", "key", size // 4, 'algorithm = "ED25519"'),
        counted("time_static", "born", size // 4, ""),
        counted("null_resource", "host", size // 4, triggers),
    ]
    return {"main.tf": "".join(resources)}


def aws(size: int) -> Files:
    network = f"""
resource "aws_vpc" "main" {{ cidr_block = "10.0.0.0/16" }}
resource "aws_subnet" "zone" {{
  count      = {size // 2}
  vpc_id     = aws_vpc.main.id
  cidr_block = cidrsubnet(aws_vpc.main.cidr_block, 12, count.index)
}}
resource "aws_security_group" "zone" {{
  count  = {size // 2 - 1}
  vpc_id = aws_vpc.main.id
  ingress {{
    from_port   = 443
    to_port     = 443
    protocol    = "tcp"
    cidr_blocks = [aws_subnet.zone[count.index].cidr_block]
  }}
}}
"""
    return {"main.tf": AWS_PROVIDER + network}


def uneven(size: int) -> Files:
    """Chains of two slow steps that each total 4 s, although either step alone can take 3.8 s."""
    chains = size // 2
    text = f"""
locals {{ first = [for i in range({chains}) : 200 + floor(i * 3600 / {chains - 1})] }}
resource "time_sleep" "first" {{
  count           = {chains}
  create_duration = "${{local.first[count.index]}}ms"
}}
resource "time_sleep" "second" {{
  count           = {chains}
  create_duration = "${{4000 - local.first[count.index]}}ms"
  triggers        = {{ after = time_sleep.first[count.index].id }}
}}
"""
    return {"main.tf": text}


def flat(size: int) -> Files:
    return {"main.tf": counted("terraform_data", "n", size, 'input = "n-${count.index}"')}


def chain(size: int) -> Files:
    inputs = ['"root"', *(f"terraform_data.n{link}.id" for link in range(size - 1))]
    links = (
        f'resource "terraform_data" "n{n}" {{ input = {it} }}\n' for n, it in enumerate(inputs)
    )
    return {"main.tf": "".join(links)}


def two_groups(size: int, argument_of_second: str) -> Files:
    first = counted("terraform_data", "first", size // 2, "input = count.index")
    return {"main.tf": first + counted("terraform_data", "second", size // 2, argument_of_second)}


def barrier(size: int) -> Files:
    return two_groups(size, "depends_on = [terraform_data.first]")


def element(size: int) -> Files:
    return two_groups(size, "input = element(terraform_data.first[*].id, count.index)")


def passed_map(size: int) -> Files:
    variable = (
        'variable "entries" { type = map(object({ n = number, on = optional(bool, true) })) }\n'
    )
    entries = f"{{ for key, n in {numbered_keys(size)} : key => {{ n = n }} }}"
    call = 'module "inner" {{\n  source = "./inner"\n  entries = {}\n}}\n'
    user = """
resource "terraform_data" "entry" {
  for_each = var.entries
  input    = lookup(var.entries, each.key).n / length(keys(var.entries))
}
"""
    return {
        "main.tf": call.format(entries),
        "inner/main.tf": variable + call.format("var.entries"),
        "inner/inner/main.tf": variable + call.format("merge(var.entries, {})"),
        "inner/inner/inner/main.tf": variable + user,
    }


def heavy(size: int) -> Files:
    """10 kB of state for each instance, which stores its input twice."""
    padded = 'input = format("%05000d", count.index)'
    return {"main.tf": counted("terraform_data", "n", size, padded)}


def published(size: int, arguments: str) -> Files:
    """`size` calls of the module in ./published."""
    calls = (f'module "m{n}" {{\n  source = "./published"\n{arguments}\n}}\n' for n in range(size))
    return {"main.tf": AWS_PROVIDER + "".join(calls)}
