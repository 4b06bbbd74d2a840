"""One program's working folder for one workload at one size."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import timing
from tools import BenchError, Program
from workloads import Job, Workload

QUIET = ["-input=false", "-no-color"]


class Folder:
    def __init__(self, program: Program, workload: Workload, size: int, scratch: Path) -> None:
        # What the benchmark itself writes stays outside the root module.
        self.home = Path(tempfile.mkdtemp(dir=scratch))
        self.root = self.home / "root"
        self.state = self.root / "terraform.tfstate"
        self.output = self.home / "output.txt"
        self.cache = self.home / "cache"
        self.program = replace(program, env=program.env | {"PURLIN_CACHE_DIR": str(self.cache)})
        self.workload, self.size = workload, size
        for name, text in workload.files(size).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        if workload.module:
            hidden = shutil.ignore_patterns(".*")
            shutil.copytree(workload.module, self.root / "published", ignore=hidden)
        self.run("init", *QUIET)

    def run(self, *arguments: str) -> timing.Sample:
        command = [str(self.program.path), *arguments]
        return timing.run(command, self.root, self.program.env, self.output)

    def do(self, job: Job) -> timing.Sample:
        """Runs a job, which must report the expected number of changes."""
        planned = "Plan: " if self.workload.module else f"Plan: {self.size} to add, 0 to change"
        arguments, summary = {
            Job.PLAN: (["plan"], planned),
            Job.REPLAN: (["plan"], "No changes."),
            Job.APPLY: (["apply", "-auto-approve"], f"Resources: {self.size} added, 0 changed"),
            Job.DESTROY: (["destroy", "-auto-approve"], f"Resources: {self.size} destroyed"),
        }[job]
        sample = self.run(*arguments, *QUIET)
        with self.output.open(errors="replace") as lines:
            if not any(summary in line for line in lines):
                raise BenchError(f"{self.program.label} did not print {summary!r}")
        return sample

    def measure(self) -> timing.Sample:
        """Times the workload's job, from the state that it starts with."""
        job = self.workload.job
        if job is Job.APPLY:
            self.state.unlink(missing_ok=True)
            self.state.with_suffix(".tfstate.backup").unlink(missing_ok=True)
        elif job is Job.DESTROY or (job is Job.REPLAN and not self.state.exists()):
            self.do(Job.APPLY)
        return self.do(job)

    def measure_cold(self) -> timing.Sample:
        """Like `measure`, with an empty cache. Any state must be there already."""
        shutil.rmtree(self.cache, ignore_errors=True)
        return self.measure()

    def take_state_of(self, other: "Folder") -> None:
        with other.state.open() as source, self.state.open("w") as target:
            hosts = other.program.registry, self.program.registry
            target.writelines(line.replace(*hosts) for line in source)

    def planned_outcome(self) -> Path:
        self.run("plan", "-out=saved.tfplan", *QUIET)
        self.run("show", "-json", "saved.tfplan")
        return self.outcome_of(self.output)

    def outcome_of(self, document: Path) -> Path:
        outcome = self.home / "outcome.txt"
        command = [sys.executable, str(Path(__file__).with_name("outcome.py")), str(document)]
        timing.run(command, self.root, self.program.env, outcome)
        return outcome
