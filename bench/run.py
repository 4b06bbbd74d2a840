#!/usr/bin/env python3
"""Measures Purlin beside OpenTofu and Terraform, and alone as its work grows.

Builds Purlin, installs the peers and providers from conda-forge unless PURLIN_TEST_TOOLS names a
prefix that has them, and writes results.md and growth.svg. Exit code 1 means that a workload failed
or that the programs' results differed; the other workloads are still reported.
"""

import argparse
import shlex
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import cli
import report
import timing
import tools
import workloads
from chart import growth_chart
from configurations import VPC_ARGUMENTS
from contests import Bench
from tools import BenchError, Program
from workloads import Workload

Result = TypeVar("Result")


def parse_options() -> argparse.Namespace:
    races, shapes = ([it.name for it in group] for group in [workloads.RACES, workloads.SHAPES])
    shapes.append(workloads.PUBLISHED)
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"races: {', '.join(races)}\nshapes: {', '.join(shapes)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help="races and shapes to run (default: all)")
    add("--only", choices=["races", "shapes"], help="run workloads of one kind")
    add("--runs", type=int, default=3, help="turns for each program (default: 3)")
    add("--peers", default=",".join(tools.PEER_NAMES), help="none, or some of %(default)s")
    add("--scale", type=float, default=1, help="multiplies every size")
    add("--module", type=Path, metavar="PATH", help="a checkout of an AWS module to call 50 times")
    add("--arguments", type=Path, metavar="FILE", help="its arguments (default: the VPC module's)")
    options = cli.parse(parser)

    options.peers = [] if options.peers == "none" else list(dict.fromkeys(options.peers.split(",")))
    if unknown := set(options.names) - {*races, *shapes}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if unknown := set(options.peers) - set(tools.PEER_NAMES):
        parser.error(f"no such peer: {', '.join(sorted(unknown))}")
    if options.runs < 1 or not 0 < options.scale < float("inf"):
        parser.error("--runs and --scale must be positive")
    if workloads.PUBLISHED in options.names and not options.module:
        parser.error(f"the shape {workloads.PUBLISHED} needs --module")
    if options.module and not any(options.module.glob("*.tf")):
        parser.error(f"--module: there is no .tf file in {options.module}")
    return options


def select(options: argparse.Namespace) -> tuple[list[Workload], list[Workload]]:
    shapes = list(workloads.SHAPES)
    if options.module:
        arguments = options.arguments.read_text() if options.arguments else VPC_ARGUMENTS
        shapes.append(workloads.published(options.module.resolve(), arguments))

    def chosen(kind: str, group: list[Workload]) -> list[Workload]:
        named = [it for it in group if it.name in options.names or not options.names]
        return named if options.only in (None, kind) else []

    return chosen("races", workloads.RACES), chosen("shapes", shapes)


def run_each(
    group: list[Workload], run: Callable[[Workload, Path], Result], scratch: Path
) -> list[Result]:
    results = []
    for workload in group:
        print(f"{run.__name__} {workload.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            try:
                results.append(run(workload, Path(folder)))
            except BenchError as error:
                print(f"{workload.name} failed: {error}", file=sys.stderr)
    return results


def main() -> int:
    options = parse_options()
    races, shapes = select(options)
    if not races and not shapes:
        raise BenchError(f"none of those workloads is among the {options.only}")
    binary = cli.purlin(options)
    prefix = tools.conda_prefix(with_aws=any(it.uses_aws for it in races + shapes))
    out = options.out
    timing.adopt_orphans()

    # The system's temporary folder may be in memory, where fsync costs nothing.
    with tempfile.TemporaryDirectory(dir=out) as scratch, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = tools.environment(prefix, Path(scratch), closed.getsockname()[1])
        peers = [tools.peer(name, prefix, env) for name in options.peers if races]
        bench = Bench(Program("Purlin", binary, env), peers, options.runs, options.scale)
        raced = run_each(races, bench.race, Path(scratch))
        grown = run_each(shapes, bench.shape, Path(scratch))
        text = report.markdown(bench, raced, grown, command_line(options))

    (out / "results.md").write_text(text)
    if grown:
        (out / report.CHART).write_text(growth_chart(grown))
    print(text, end="")
    print(f"Written to {out}", file=sys.stderr)
    if len(raced) + len(grown) < len(races) + len(shapes):
        return 1
    if options.publish:
        page = tools.ROOT / "docs/performance.md"
        page.write_text(report.with_results(page.read_text(), text))
        if grown:
            shutil.copy(out / report.CHART, page.with_name(report.CHART))
    return 0


def command_line(options: argparse.Namespace) -> str:
    """The options that shape the figures, without this machine's paths."""
    words = ["bench/run.py", *options.names, f"--runs={options.runs}"]
    if options.only:
        words.append(f"--only={options.only}")
    if options.peers != tools.PEER_NAMES:
        words.append(f"--peers={','.join(options.peers) or 'none'}")
    if options.scale != 1:
        words.append(f"--scale={options.scale:g}")
    if options.module:
        words.append(f"--module={options.module.resolve().name}")
    return shlex.join(words)


if __name__ == "__main__":
    cli.run(main)
