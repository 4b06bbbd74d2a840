#!/usr/bin/env python3
"""Measures Purlin, pyinfra and Ansible with Mitogen on real sshd hosts, against one login to each.

Each host gets 5 directories, 40 files and 5 symlinks. The hosts are namespaces of this machine, so
this needs root on Debian. Exit code 1 means that a run failed, or left a host wrong.
"""

import argparse
import shlex
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cli
import fleet_work
import lab as labs
import report
import tools
from fleet_work import Tool
from lab import Cost, Lab
from tools import BenchError

PEER_PACKAGES = ["pyinfra==3.10.0", "ansible-core==2.19.15", "mitogen==0.3.54"]
PEERS = {"pyinfra": fleet_work.pyinfra, "ansible": fleet_work.ansible}
# In multiples of the floor's CPU.
FIRST_TARGET, AGAIN_TARGET = 3, 1.5


@dataclass(frozen=True)
class Result:
    label: str
    hosts: int
    floor: Cost
    first: Cost
    again: Cost


def install_peers(image: Path, out: Path) -> Path:
    """Installs the peers for the controller's Python, which may not be this one."""
    version = (image / "usr/bin/python3").readlink().name.removeprefix("python")
    packages = out / "-".join(["python", version, *PEER_PACKAGES]).replace("==", "-")
    if not (packages / ".complete").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        pip += ["--only-binary=:all:", f"--python-version={version}"]
        tools.output_of([*pip, "--upgrade", f"--target={packages}", *PEER_PACKAGES])
        (packages / ".complete").touch()
    return packages


def floor(lab: Lab, folder: Path) -> Cost:
    logins = f"printf '%s\\n' {shlex.join(lab.hosts)} | xargs -P 0 -I HOST ssh HOST true"
    return lab.measure(["sh", "-c", logins], folder)[0]


def first_and_again(lab: Lab, tool: Tool) -> tuple[Cost, Cost]:
    print(f"{tool.label} on {len(lab.hosts)} hosts", file=sys.stderr)
    fleet_work.clear_hosts(lab)
    for state in tool.folder.glob("terraform.tfstate*"):
        state.unlink()
    first, _ = lab.measure(tool.first, tool.folder)
    fleet_work.check_hosts(lab)
    again, printed = lab.measure(tool.again, tool.folder)
    words, times = tool.unchanged
    if printed.count(words) != times:
        raise BenchError(f"{tool.label} found changes on its second run:\n{printed[-1500:]}")
    return first, again


def check_that_plans_read(lab: Lab, purlin: Tool) -> None:
    """An edit that keeps a file's size and time must show."""
    path = fleet_work.FILES[-1]
    edit = f"cp -p {path} /tmp/old; tr a b </tmp/old >{path}; touch -r /tmp/old {path}"
    lab.shell(lab.hosts[-1], edit)
    if "0 to add, 1 to change" not in lab.measure(purlin.again, purlin.folder)[1]:
        raise BenchError("Purlin's plan missed an edited file")


def median(costs: tuple[Cost, ...]) -> Cost:
    walls, cpus = [it.wall for it in costs], [it.cpu for it in costs]
    return Cost(statistics.median(walls), statistics.median(cpus))


def measure(
    program: Path, image: Path, out: Path, count: int, runs: int, peers: list[str]
) -> list[Result]:
    """Purlin's result, and then the peers'."""
    packages = install_peers(image, out) if peers else out
    with (
        tempfile.TemporaryDirectory(dir=out) as name,
        labs.start(image, count, [out, program]) as lab,
    ):
        scratch = Path(name)
        purlin = fleet_work.purlin(program, scratch / "purlin", lab.hosts)
        # Brings ssh, sshd and Purlin into memory.
        lab.measure(["ssh", lab.hosts[0], "true"], purlin.folder)
        lab.measure([str(program), "validate"], purlin.folder)
        # Taking turns keeps a machine whose speed drifts from favouring anyone.
        rounds = [(floor(lab, purlin.folder), *first_and_again(lab, purlin)) for _ in range(runs)]
        logins, first, again = map(median, zip(*rounds, strict=True))
        results = [Result(purlin.label, count, logins, first, again)]
        check_that_plans_read(lab, purlin)
        if peers:
            # Pip compiled them for this Python only. A few files are data, and do not compile.
            lab.shell(
                "controller", f"python3 -m compileall -qq {shlex.quote(str(packages))} || true"
            )
        for peer in peers:
            tool = PEERS[peer](packages, scratch / peer, lab.hosts)
            results.append(Result(tool.label, count, logins, *first_and_again(lab, tool)))
    return results


def comparison(results: list[Result]) -> str:
    def row(label: str, cost: Cost, target: float | None = None) -> list[str]:
        times = [report.seconds(cost.wall), report.seconds(cost.cpu)]
        return [label, *times, f"{cost.cpu / ours.floor.cpu:.2f}x", f"{target}x" if target else ""]

    ours, *peers = results
    rows = [row("`ssh HOST true` on each: the floor", ours.floor)]
    rows.append(row("Purlin, first apply", ours.first, FIRST_TARGET))
    rows += [row(f"{it.label}, first run", it.first) for it in peers]
    rows.append(row("Purlin, plan with no changes", ours.again, AGAIN_TARGET))
    rows += [row(f"{it.label}, no changes", it.again) for it in peers]
    title = f"{ours.hosts} hosts with {fleet_work.RESOURCES} resources each"
    return report.table([title, "Wall time", "CPU", "CPU over the floor", "Target"], rows)


def growth(small: Result, large: Result) -> str:
    pairs = {
        "The floor": (small.floor, large.floor),
        "Purlin, first apply": (small.first, large.first),
        "Purlin, plan with no changes": (small.again, large.again),
    }
    rows = [
        [
            label,
            report.seconds(after.wall),
            report.seconds(after.cpu),
            f"{after.cpu / large.floor.cpu:.2f}x",
            f"{after.cpu / before.cpu:.1f}x for {large.hosts / small.hosts:g}x",
        ]
        for label, (before, after) in pairs.items()
    ]
    header = [
        f"{large.hosts} hosts",
        "Wall time",
        "CPU",
        "CPU over the floor",
        "CPU growth for size",
    ]
    return report.table(header, rows)


def method(options: argparse.Namespace, version: str) -> str:
    peers = ",".join(options.peers) or "none"
    sizes = f"--hosts={options.hosts} --grow-to={options.grow_to}"
    programs = [version, *(it.replace("==", " ") for it in PEER_PACKAGES if options.peers)]
    facts = [
        f"Command: `bench/fleet.py {sizes} --runs={options.runs} --peers={peers}`.",
        f"Hardware: {report.hardware()}.",
        f"Programs: {', '.join(programs)}.",
        "CPU is that of the controller and all hosts together, until every connection has closed.",
        f"The first table's figures for the floor and Purlin are medians of {options.runs}. "
        + "Every other figure is one run.",
        "SSH has Debian's settings, so most of the floor is the key exchange. Hosts keep their "
        + "files in memory, and the network has no delay.",
        "Every host's files are checked after a first run. The second run must find no changes, "
        + "and Purlin's next plan must find an edit that keeps a file's size and time.",
    ]
    return "\n".join(f"- {fact}" for fact in facts)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--hosts", type=int, default=10, help="how many (default: 10)")
    add(
        "--grow-to", type=int, default=100, help="hosts for Purlin alone; 0 skips it (default: 100)"
    )
    add("--runs", type=int, default=3, help="runs of the floor and Purlin at --hosts (default: 3)")
    add("--peers", default=",".join(PEERS), help="none, or some of %(default)s")
    options = cli.parse(parser)
    options.peers = [] if options.peers == "none" else list(dict.fromkeys(options.peers.split(",")))
    if unknown := set(options.peers) - set(PEERS):
        parser.error(f"no such peer: {', '.join(sorted(unknown))}")
    if options.hosts < 1 or options.runs < 1 or options.grow_to < 0:
        parser.error("--hosts and --runs must be positive, and --grow-to not negative")
    return options


def main() -> int:
    options = parse_options()
    program = cli.purlin(options)
    image = Path(tools.output_of([str(tools.ROOT / "scripts/fleet-image")]).strip())
    out = options.out

    results = measure(program, image, out, options.hosts, options.runs, options.peers)
    parts = [comparison(results)]
    if options.grow_to:
        parts.append(growth(results[0], *measure(program, image, out, options.grow_to, 1, [])))
    version = tools.output_of([str(program), "version"]).splitlines()[0]
    text = "\n\n".join([*parts, method(options, version)]) + "\n"
    report.deliver("fleet", text, out, publish=options.publish)
    return 0


if __name__ == "__main__":
    cli.run(main)
