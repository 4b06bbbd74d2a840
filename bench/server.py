#!/usr/bin/env python3
"""Measures `purlin server` with many environments stored, on SQLite and on PostgreSQL.

Exit code 1 means that a request or a deployment failed. A missed target only shows in the table.
"""

import argparse
import http.client
import json
import math
import os
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cli
import report
import tools
from tools import BenchError

POSTGRES_PACKAGE = "postgresql=18.6"
DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
PAGE = 100
FILLERS = 4
# In seconds, for the 99th percentile.
READ_TARGET, START_TARGET = 0.05, 1.0
MAIN_TF = 'variable "n" {}\nresource "terraform_data" "a" { input = var.n }\n'


@dataclass(frozen=True)
class Series:
    label: str
    seconds: list[float]
    target: float | None = None

    def percentile(self, rank: int) -> float:
        return sorted(self.seconds)[math.ceil(len(self.seconds) * rank / 100) - 1]


@dataclass(frozen=True)
class Site:
    program: Path
    folder: Path
    env: dict[str, str]


class Api:
    """One connection, which is kept open."""

    def __init__(self, site: Site, address: str) -> None:
        self.connection = http.client.HTTPConnection(address, timeout=60)
        token = site.env["PURLIN_ADMIN_TOKEN"]
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def call(self, method: str, path: str, body: object = None) -> Any:
        return self.timed(method, path, body)[0]

    def timed(self, method: str, path: str, body: object = None) -> tuple[Any, float]:
        data = None if body is None else json.dumps(body).encode()
        started = time.perf_counter()
        self.connection.request(method, f"/api/v1{path}", data, self.headers)
        response = self.connection.getresponse()
        text = response.read()
        seconds = time.perf_counter() - started
        if response.status >= 300:
            raise BenchError(f"{method} {path} gave {response.status}: {text.decode()}")
        return json.loads(text), seconds

    def close(self) -> None:
        self.connection.close()


@contextmanager
def daemon(command: list[str], env: dict[str, str], log: Path, ready: str) -> Iterator[str]:
    """Yields the line of its log that holds `ready`."""
    with (
        log.open("wb") as sink,
        subprocess.Popen(command, env=env, cwd=log.parent, stdout=sink, stderr=sink) as process,
    ):
        try:
            while not (lines := [it for it in log.read_text().splitlines() if ready in it]):
                if process.poll() is not None:
                    raise BenchError(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.02)
            yield lines[0]
        finally:
            process.terminate()


@contextmanager
def postgres(programs: Path, folder: Path, env: dict[str, str]) -> Iterator[str]:
    """Yields its URL. It has its default settings, so commits reach the disk."""
    # It refuses to run as root, who therefore gets a user namespace with another ID.
    user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    data, password = folder / "postgres", secrets.token_hex()
    (folder / "password").write_text(password)
    settings = ["-U", "purlin", "-A", "scram-sha-256", f"--pwfile={folder}/password", "-E", "UTF8"]
    tools.output_of([*user, str(programs / "initdb"), "--no-locale", *settings, str(data)], env)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = [*user, str(programs / "postgres"), "-D", str(data), "-h", "127.0.0.1", "-k", ""]
    with daemon([*serve, "-p", str(port)], env, folder / "postgres.log", "ready to accept"):
        yield f"postgres://purlin:{password}@127.0.0.1:{port}/postgres"


@contextmanager
def purlin(site: Site, command: str, *flags: str) -> Iterator[str]:
    """Yields a server's address."""
    words = [str(site.program), command, f"-data-dir={site.folder / command}", *flags]
    ready = '"message":"listening"' if command == "server" else '"message":"ready"'
    with daemon(words, site.env, site.folder / f"{command}.log", ready) as line:
        yield urllib.parse.urlsplit(json.loads(line).get("url", "")).netloc


def make_repository(site: Site) -> Path:
    repository = site.folder / "repository"
    repository.mkdir()
    (repository / "main.tf").write_text(MAIN_TF)
    git = ["git", "-C", str(repository), "-c", "user.name=Bench", "-c", "user.email=a@example.test"]
    for words in ["init -q", "add main.tf", "commit -q -m First"]:
        tools.output_of([*git, *words.split()], site.env)
    return repository


def name_of(number: int) -> str:
    return f"env-{number:06}"


def fill(site: Site, address: str, count: int) -> None:
    """Each gets a deployment, since listing and showing also read the last one."""
    settings = {
        "repo": str(make_repository(site)),
        "auto_approve": True,
        "vars": {"n": "0"},
        "env": {f"SETTING_{n}": "x" * 40 for n in range(5)},
        "secrets": {"TOKEN": secrets.token_hex()},
    }

    def add(first: int) -> None:
        with closing(Api(site, address)) as api:
            for name in map(name_of, range(first, count, FILLERS)):
                api.call("POST", "/environments", settings | {"name": name})
                queued = api.call("POST", f"/environments/{name}/deployments", {"kind": "deploy"})
                api.call("POST", f"/deployments/{queued['id']}/cancel")

    with ThreadPoolExecutor(FILLERS) as pool:
        list(pool.map(add, range(FILLERS)))


def reads(api: Api, count: int, requests: int) -> list[Series]:
    pages, listed = [f"/environments?limit={PAGE}"], 0
    while True:
        page = api.call("GET", pages[-1])
        listed += len(page["items"])
        if not page["next"]:
            break
        pages.append(f"{pages[0]}&after={urllib.parse.quote(page['next'])}")
    if listed != count:
        raise BenchError(f"{listed} of {count} environments are listed")

    def sample(path: Callable[[], str]) -> list[float]:
        return [api.timed("GET", path())[1] for _ in range(requests)]

    lists = sample(lambda: random.choice(pages))
    shows = sample(lambda: f"/environments/{name_of(random.randrange(count))}")
    return [
        Series(f"List a page of {PAGE}", lists, READ_TARGET),
        Series("Show one", shows, READ_TARGET),
    ]


def deploy(api: Api, name: str) -> tuple[float, float]:
    """The seconds until the client knows that it has started, and that it has succeeded."""
    api.call("PATCH", f"/environments/{name}", {"vars": {"n": secrets.token_hex(4)}})
    asked, started = time.perf_counter(), math.inf
    deployment = api.call("POST", f"/environments/{name}/deployments", {"kind": "deploy"})
    while deployment["status"] in ("QUEUED", "IN_PROGRESS"):
        time.sleep(0.005)
        deployment = api.call("GET", f"/deployments/{deployment['id']}")
        if deployment["status"] != "QUEUED":
            started = min(started, time.perf_counter() - asked)
    if deployment["status"] != "SUCCESS":
        raise BenchError(f"a deploy ended as {deployment['status']}: {deployment['message']}")
    return started, time.perf_counter() - asked


def deploys(api: Api, count: int, times: int) -> list[Series]:
    def when_idle() -> tuple[float, float]:
        # A fixed pause could keep step with a worker's polling.
        time.sleep(random.uniform(0.1, 0.6))
        return deploy(api, name_of(random.randrange(count)))

    starts, ends = zip(*(when_idle() for _ in range(times)), strict=True)
    return [
        Series("From a request to a started run", list(starts), START_TARGET),
        Series("From a request to a finished deploy", list(ends)),
    ]


def measure(site: Site, options: argparse.Namespace) -> list[Series]:
    with purlin(site, "server", "-port=0", "-workers=0") as address:
        fill(site, address, options.environments)
    with ExitStack() as stack:
        is_shared = "PURLIN_DATABASE" in site.env
        if is_shared:
            stack.enter_context(purlin(site, "worker"))
        workers = "-workers=0" if is_shared else "-workers=4"
        address = stack.enter_context(purlin(site, "server", "-port=0", workers))
        api = stack.enter_context(closing(Api(site, address)))
        # Its turn comes once the worker has caught up with the queue, and it fills the caches.
        deploy(api, name_of(0))
        found = reads(api, options.environments, options.requests)
        return found + deploys(api, options.environments, options.deploys)


def measure_on(database: str, program: Path, options: argparse.Namespace) -> list[Series]:
    print(f"{options.environments} environments on {DATABASES[database]}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=options.out) as name, ExitStack() as stack:
        folder = Path(name).resolve()
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PURLIN_ADMIN_TOKEN": secrets.token_hex(),
            "PURLIN_SECRET_KEY": secrets.token_hex(),
        }
        if database == "postgres":
            env["PURLIN_DATABASE"] = stack.enter_context(postgres(postgres_programs(), folder, env))
        return measure(Site(program, folder, env), options)


def postgres_programs() -> Path:
    install = [str(tools.ROOT / "scripts/install-tools"), POSTGRES_PACKAGE]
    return Path(os.environ.get("PURLIN_TEST_TOOLS") or tools.output_of(install).strip()) / "bin"


def table(results: dict[str, list[Series]], count: int) -> str:
    def milliseconds(seconds: float) -> str:
        return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"

    def row(series: tuple[Series, ...]) -> list[str]:
        times = [milliseconds(it.percentile(rank)) for it in series for rank in (50, 99)]
        target = series[0].target
        return [series[0].label, *times, report.seconds(target) if target else ""]

    columns = [f"{DATABASES[name]}, {rank}" for name in results for rank in ("median", "p99")]
    rows = map(row, zip(*results.values(), strict=True))
    return report.table([f"{count:,} environments", *columns, "Target for p99"], rows)


def method(options: argparse.Namespace, program: Path) -> str:
    flags = [f"--{it}={getattr(options, it)}" for it in ("environments", "requests", "deploys")]
    programs = [tools.output_of([str(program), "version"]).splitlines()[0]]
    if "postgres" in options.databases:
        version = tools.output_of([str(postgres_programs() / "postgres"), "--version"])
        programs.append(f"PostgreSQL {version.split()[2]}")
    facts = [
        f"Command: `bench/server.py {' '.join(flags)} --databases={','.join(options.databases)}`.",
        f"Hardware: {report.hardware()}, which also runs the database and the client.",
        f"Programs: {', '.join(programs)}.",
        "Each environment has five variables, a secret and one cancelled deployment. Pages and "
        + "environments are picked at random, and one client asks for one at a time.",
        "With SQLite the worker is in the server, and with PostgreSQL it is another process. "
        + "Both databases flush each commit to disk.",
        "A run has started when the client, which asks every 5 ms, sees `IN_PROGRESS`. A deploy "
        + "fetches a local repository, then plans and applies one `terraform_data`.",
    ]
    return "\n".join(f"- {fact}" for fact in facts)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--environments", type=int, default=10_000, help="how many to store (default: 10000)")
    add("--requests", type=int, default=2000, help="of each kind of read (default: 2000)")
    add("--deploys", type=int, default=100, help="how many to time (default: 100)")
    add("--databases", default=",".join(DATABASES), help="some of %(default)s")
    options = cli.parse(parser)
    options.databases = list(dict.fromkeys(options.databases.split(",")))
    if unknown := set(options.databases) - set(DATABASES):
        parser.error(f"no such database: {', '.join(sorted(unknown))}")
    if min(options.environments, options.requests, options.deploys) < 1:
        parser.error("--environments, --requests and --deploys must be positive")
    return options


def main() -> int:
    options = parse_options()
    program = cli.purlin(options)

    results = {database: measure_on(database, program, options) for database in options.databases}
    text = f"{table(results, options.environments)}\n\n{method(options, program)}\n"
    report.deliver("server", text, options.out, publish=options.publish)
    return 0


if __name__ == "__main__":
    cli.run(main)
