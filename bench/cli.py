"""The options and the exit that every benchmark has."""

import argparse
import http.client
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from tools import ROOT, BenchError, output_of


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the common options, reads the command line and makes the folder `out`."""
    add = parser.add_argument
    add("--purlin", type=Path, metavar="PATH", help="measure this binary instead of building one")
    add("--out", type=Path, default=ROOT / "target/bench", help="default: target/bench")
    add("--publish", action="store_true", help="also put the results in docs/performance.md")
    options = parser.parse_args()
    options.out = options.out.resolve()
    options.out.mkdir(parents=True, exist_ok=True)
    return options


def purlin(options: argparse.Namespace) -> Path:
    """The binary to measure, which is built unless it was given."""
    given: Path | None = options.purlin
    if given:
        return given.resolve(strict=True)
    command = ["cargo", "build", "--release", "--locked", "--bin", "purlin"]
    messages = output_of([*command, "--message-format=json-render-diagnostics"]).splitlines()
    return Path(next(filter(None, (json.loads(it).get("executable") for it in messages))))


def run(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except (BenchError, OSError, http.client.HTTPException) as failure:
        sys.exit(f"error: {failure}")
