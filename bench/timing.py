"""Runs one process and reports what it and its providers cost."""

import ctypes
import os
import statistics
import subprocess
import sys
import time
from dataclasses import astuple, dataclass
from pathlib import Path

from tools import BenchError

IS_LINUX = sys.platform == "linux"
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Sample:
    wall: float
    # Seconds of CPU, with the providers' and without. Only Linux tells the second; else it is NaN.
    cpu: float
    own_cpu: float
    # The peak of the largest single process.
    mebibytes: float


def median(samples: list[Sample]) -> Sample:
    return Sample(*map(statistics.median, zip(*map(astuple, samples), strict=True)))


def adopt_orphans() -> None:
    """Makes a provider that nobody waits for a child of this process, so that its CPU counts."""
    if IS_LINUX:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def run(command: list[str], folder: Path, env: dict[str, str], output: Path) -> Sample:
    errors = output.with_suffix(".errors")
    with output.open("wb") as stdout, errors.open("wb") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        )
        own_cpu = cpu_at_exit(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        message = errors.read_text(errors="replace")[-1500:]
        raise BenchError(f"{' '.join(command)} exited with {process.returncode}:\n{message}")
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss
    for orphan_cpu, orphan_peak in orphans():
        cpu, peak = cpu + orphan_cpu, max(peak, orphan_peak)
    return Sample(wall, cpu, own_cpu, peak / (1 << 10 if IS_LINUX else 1 << 20))


def cpu_at_exit(pid: int) -> float:
    """Waits for a process to end, and reads its own CPU clock before it is reaped."""
    if not IS_LINUX:
        return float("nan")
    clock = ctypes.c_int()
    failed = ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    try:
        return float("nan") if failed else time.clock_gettime(clock.value)
    except OSError:
        return float("nan")


def orphans() -> list[tuple[float, int]]:
    """The CPU and peak memory of each process that the last run left behind."""
    costs: list[tuple[float, int]] = []
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        try:
            pid, _, usage = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return costs
        if pid:
            costs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss))
        else:
            time.sleep(0.01)
    raise BenchError("a provider is still running 5 s after the program that started it")
