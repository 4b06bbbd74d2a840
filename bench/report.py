"""Writes the results as Markdown."""

import math
import os
import platform
from collections.abc import Iterable
from pathlib import Path

from contests import COMPARED_SIZE, WARM_UP_SECONDS, Bench, RaceResult, ShapeResult
from workloads import Workload

CHART = "growth.svg"


def markdown(bench: Bench, races: list[RaceResult], shapes: list[ShapeResult], command: str) -> str:
    parts = []
    if races:
        parts += ["## Wall time", wall_table(races)]
        parts += ["## CPU", cpu_table(races)]
        parts += ["## Peak memory", memory_table(races)]
    if shapes:
        parts += ["## Growth", growth_table(shapes), f"![CPU time against size]({CHART})"]
    return "\n\n".join([*parts, "## Method", method(bench, command)]) + "\n"


def wall_table(races: list[RaceResult]) -> str:
    peers = list(races[0].peers)
    ratios = ["Times as fast as the fastest peer", "The same, cold"] if peers else []

    def row(race: RaceResult) -> list[str]:
        theirs = [sample.wall for sample in race.peers.values()]
        ours = [race.purlin.wall, race.cold.wall]
        times = map(seconds, theirs + ours)
        speedups = (f"{min(theirs) / wall:.1f}" for wall in ours if theirs)
        return [race.workload.name, work(race.workload), f"{race.size:,}", *times, *speedups]

    header = ["Race", "Work", "Instances", *peers, "Purlin", "Purlin, cold cache", *ratios]
    return table(header, map(row, races), text_columns=2)


def cpu_table(races: list[RaceResult]) -> str:
    def row(race: RaceResult) -> list[str]:
        total, own = race.purlin.cpu, min(race.purlin.own_cpu, race.purlin.cpu)
        times = [*(sample.cpu for sample in race.peers.values()), total, own, total - own]
        share = "n/a" if math.isnan(own) or not total else f"{own / total:.0%}"
        return [race.workload.name, *map(seconds, times), share]

    ours = ["Purlin, in all", "Purlin itself", "Its providers", "Purlin's share"]
    return table(["Race", *races[0].peers, *ours], map(row, races))


def memory_table(races: list[RaceResult]) -> str:
    def row(race: RaceResult) -> list[str]:
        samples = [*race.peers.values(), race.purlin]
        return [race.workload.name, *(mebibytes(sample.mebibytes) for sample in samples)]

    return table(["Race", *races[0].peers, "Purlin"], map(row, races))


def growth_table(shapes: list[ShapeResult]) -> str:
    def row(shape: ShapeResult) -> list[str]:
        smallest, size = min(shape.by_size), max(shape.by_size)
        first, last = shape.by_size[smallest], shape.by_size[size]
        costs = [seconds(last.wall), seconds(last.cpu), mebibytes(last.mebibytes)]
        growth = f"{last.cpu / first.cpu:.1f}x for {size / smallest:.3g}x" if first.cpu else "n/a"
        return [shape.workload.name, work(shape.workload), f"{size:,}", *costs, growth]

    header = ["Shape", "Work", "Size", "Wall time", "CPU", "Peak memory", "CPU growth for size"]
    return table(header, map(row, shapes), text_columns=2)


def method(bench: Bench, command: str) -> str:
    versions = dict.fromkeys(program.version() for program in [bench.purlin, *bench.peers])
    runs = "one run" if bench.runs == 1 else f"the median of {bench.runs} runs"
    facts = [
        f"Command: `{command}`.",
        f"Hardware: {hardware()}.",
        f"Programs: {', '.join(versions)}.",
        (
            f"Each figure is {runs} of a whole process, in a folder that was initialised before, with "
            "output going to a file. The programs take turns. Providers come from a local mirror, and "
            "none talks to a cloud."
        ),
        (
            "A cold run starts with an empty `PURLIN_CACHE_DIR`, and the warm run follows it. A peer's "
            f"first run is a warm-up unless it takes {WARM_UP_SECONDS} s or more."
        ),
        (
            "CPU includes the providers unless the column says otherwise. Memory is the peak of the "
            "largest single process, which may be a provider; it cannot read lower than that of the "
            "Python process that starts it."
        ),
        "Every run must report the expected number of changes.",
    ]
    if bench.peers:
        facts.append(
            "The peers must find no changes in the state that Purlin applied. Applied states are "
            f"compared value by value, and so are plans, at up to {COMPARED_SIZE} instances."
        )
    return "\n".join(f"- {fact}" for fact in facts)


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / (1 << 30)
    system = f"{platform.system()} on {platform.machine()}"
    return f"{cores} cores of {next(models, 'an unnamed CPU')}, {memory:.0f} GiB, {system}"


def table(header: list[str], rows: Iterable[list[str]], text_columns: int = 1) -> str:
    alignment = ["---" if column < text_columns else "---:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, alignment, *rows])


def work(workload: Workload) -> str:
    return f"{workload.job.value}; {workload.description}"


def seconds(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.2f} s"


def mebibytes(value: float) -> str:
    return f"{value:,.0f} MiB"
