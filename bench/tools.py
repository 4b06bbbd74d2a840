"""Finds the programs to measure, and gives them an environment that reaches no network."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

PACKAGES = [
    "opentofu=1.11.5",
    "terraform=1.15.5",
    "terraform-provider-null=3.3.0",
    "terraform-provider-random=3.9.0",
    "terraform-provider-time=0.14.0",
    "terraform-provider-tls=4.3.0",
]
AWS_PACKAGE = "terraform-provider-aws=6.46.0"

OPENTOFU_REGISTRY = "registry.opentofu.org"
TERRAFORM_REGISTRY = "registry.terraform.io"


class BenchError(Exception):
    """Something could not be measured."""


@dataclass(frozen=True)
class Program:
    label: str
    path: Path
    env: dict[str, str]
    # The host in the provider addresses of its state.
    registry: str = OPENTOFU_REGISTRY
    # Whether it differs from another peer only in how it runs providers.
    is_for_plugins: bool = False

    def version(self) -> str:
        return output_of([str(self.path), "version"], self.env).splitlines()[0]


def output_of(command: list[str], env: dict[str, str] | None = None) -> str:
    try:
        return subprocess.check_output(command, cwd=ROOT, env=env, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchError(f"cannot run {command[0]}: {error}") from error


def conda_prefix(with_aws: bool) -> Path:
    """The prefix that PURLIN_TEST_TOOLS names, or else one installed from conda-forge."""
    packages = [*PACKAGES, AWS_PACKAGE] if with_aws else PACKAGES
    given = os.environ.get("PURLIN_TEST_TOOLS")
    prefix = Path(given or output_of([str(ROOT / "scripts/install-tools"), *packages]).strip())
    for name, _, _ in (package.partition("=") for package in packages):
        if not any(prefix.glob(f"conda-meta/{name}-[0-9]*.json")):
            raise BenchError(f"{prefix} lacks {name}; unset PURLIN_TEST_TOOLS to install it")
    return prefix.resolve()


def environment(prefix: Path, scratch: Path, closed_port: int) -> dict[str, str]:
    """Providers come from a mirror, and AWS is a port on this machine that refuses connections."""
    config = scratch / "mirror.tfrc"
    mirror = json.dumps(str(prefix / "plugins"))
    config.write_text(f"provider_installation {{\n  filesystem_mirror {{ path = {mirror} }}\n}}\n")
    settings = ("TF_", "TOFU_", "AWS_", "PURLIN_")
    return {name: value for name, value in os.environ.items() if not name.startswith(settings)} | {
        "TF_CLI_CONFIG_FILE": str(config),
        "CHECKPOINT_DISABLE": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed_port}",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
    }


PEER_NAMES = ["tofu", "terraform", "tofu-quiet"]


def peer(name: str, prefix: Path, env: dict[str, str]) -> Program:
    if name == "terraform":
        return Program("Terraform", prefix / "bin/terraform", env, TERRAFORM_REGISTRY)
    if name == "tofu-quiet":
        quiet = env | {"TF_LOG_SDK": "off"}
        return Program("OpenTofu, `TF_LOG_SDK=off`", prefix / "bin/tofu", quiet, is_for_plugins=True)
    return Program("OpenTofu", prefix / "bin/tofu", env)
