#!/usr/bin/env python3
"""Times a no-change plan in many projects: Purlin's -all, Terragrunt, and xargs over OpenTofu.

The projects stand in layers. Each calls one shared module, uses two real providers, and reads the
state of a project in the layer before. Exit code 1 means that a run failed, or found changes.
"""

import argparse
import os
import shlex
import shutil
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cli
import report
import timing
import tools
from tools import BenchError

TERRAGRUNT_PACKAGE = "terragrunt=1.0.6"
LAYERS = 5
QUIET = ["-input=false", "-no-color"]

MODULE = """
variable "name" { type = string }
variable "parent" { type = string }

resource "random_id" "suffix" {
  byte_length = 4
  keepers     = { parent = var.parent }
}
resource "null_resource" "node" {
  count    = 2
  triggers = { name = "${var.name}-${random_id.suffix.hex}-${count.index}" }
}
resource "terraform_data" "record" {
  for_each = toset(["a", "b"])
  input    = { zone = each.key, nodes = null_resource.node[*].id }
}
output "id" { value = random_id.suffix.hex }
"""


@dataclass(frozen=True)
class Contender:
    label: str
    command: list[str]
    # How many times as fast Purlin is to be.
    target: int | None = None


def write_projects(root: Path, count: int) -> list[str]:
    (root / "modules/service").mkdir(parents=True)
    (root / "modules/service/main.tf").write_text(MODULE)
    names = [f"p{index:03}" for index in range(count)]
    width = -(-count // LAYERS)
    for index, name in enumerate(names):
        text, parent, order = "", '"root"', ""
        if index >= width:
            before = f"../{names[index - width]}"
            text = f"""data "terraform_remote_state" "before" {{
  backend = "local"
  config  = {{ path = "${{var.root}}/{names[index - width]}/terraform.tfstate" }}
}}
"""
            parent = "data.terraform_remote_state.before.outputs.id"
            order = f'dependencies {{\n  paths = ["{before}"]\n}}\n'
        # Terragrunt runs a copy of each folder somewhere else, so states' paths are absolute. It
        # copies from a second tree, which has no states or providers to slow it down.
        text += f"""variable "root" {{ default = "{root}" }}
terraform {{
  backend "local" {{ path = "{root}/{name}/terraform.tfstate" }}
}}
module "service" {{
  source = "../modules/service"
  name   = "{name}"
  parent = {parent}
}}
output "id" {{ value = module.service.id }}
"""
        source = f'terraform {{\n  source = "{root.parent}/source//{name}"\n}}\n'
        (root / name).mkdir()
        (root / name / "main.tf").write_text(text)
        (root / name / "terragrunt.hcl").write_text(source + order)
    return names


def contenders(purlin: Path, prefix: Path, names: list[str]) -> list[Contender]:
    tofu, cores = str(prefix / "bin/tofu"), str(os.cpu_count() or 1)
    plan = ["plan", *QUIET]
    each = shlex.join(["xargs", "-P", cores, "-I{}", tofu, "-chdir={}", *plan])
    terragrunt = [str(prefix / "bin/terragrunt"), "run", "--all", "--non-interactive"]
    return [
        Contender("`purlin plan -all`", [str(purlin), "plan", "-all", *QUIET]),
        Contender(
            "`terragrunt run --all plan`", [*terragrunt, f"--tf-path={tofu}", "--", *plan], 15
        ),
        Contender(
            f"`xargs -P {cores}` over `tofu plan`",
            ["sh", "-c", f"printf '%s\\n' {shlex.join(names)} | {each}"],
            10,
        ),
    ]


def measure(
    purlin: Path, prefix: Path, scratch: Path, env: dict[str, str], count: int, runs: int
) -> list[tuple[Contender, timing.Sample]]:
    root, output = scratch / "repository", scratch / "output.txt"
    names = write_projects(root, count)
    shutil.copytree(root, scratch / "source")
    timing.run([str(purlin), "apply", "-all", "-auto-approve", *QUIET], root, env, output)

    def plan(contender: Contender) -> timing.Sample:
        sample = timing.run(contender.command, root, env, output)
        found = output.read_text(errors="replace").count("No changes.")
        if found != count:
            raise BenchError(f"{contender.label} found no changes in {found} of {count} projects")
        return sample

    everyone = contenders(purlin, prefix, names)
    # The first round warms the caches, and lets Terragrunt initialise its copies. Taking turns
    # keeps a machine whose speed drifts from favouring anyone.
    rounds = [[plan(it) for it in everyone] for _ in range(runs + 1)][1:]
    medians = [timing.median(list(samples)) for samples in zip(*rounds, strict=True)]
    return list(zip(everyone, medians, strict=True))


def markdown(results: list[tuple[Contender, timing.Sample]], count: int) -> str:
    lines = [
        f"| No changes in {count} projects | Wall time | CPU | Purlin is as fast | Target |",
        "| --- | ---: | ---: | ---: | ---: |",
    ]
    ours = results[0][1].wall
    for contender, sample in results:
        ratios = f"{sample.wall / ours:.1f}x | {contender.target}x" if contender.target else "|"
        lines.append(f"| {contender.label} | {sample.wall:.2f} s | {sample.cpu:.2f} s | {ratios} |")
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--projects", type=int, default=50, help="how many (default: 50)")
    add("--runs", type=int, default=3, help="runs for each figure (default: 3)")
    options = cli.parse(parser)
    if options.projects < 1 or options.runs < 1:
        parser.error("--projects and --runs must be positive")

    purlin = cli.purlin(options)
    install = [str(tools.ROOT / "scripts/install-tools"), *tools.PACKAGES, TERRAGRUNT_PACKAGE]
    prefix = Path(os.environ.get("PURLIN_TEST_TOOLS") or tools.output_of(install).strip()).resolve()
    out = options.out
    timing.adopt_orphans()
    with tempfile.TemporaryDirectory(dir=out) as folder, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        scratch = Path(folder)
        env = tools.environment(prefix, scratch, closed.getsockname()[1])
        env["PURLIN_CACHE_DIR"] = str(scratch / "cache")
        results = measure(purlin, prefix, scratch, env, options.projects, options.runs)
    text = markdown(results, options.projects)
    text += f"\nEach figure is the median of {options.runs}, on {report.hardware()}.\n"
    report.deliver("projects", text, out, publish=options.publish)
    return 0


if __name__ == "__main__":
    cli.run(main)
