#!/usr/bin/env python3
"""Times `purlin server` from a real Gitea's webhook to the finished comment on examples/monorepo.

Exit code 1 means that a request or a plan failed. A missed target only shows in the table.
"""

import argparse
import base64
import http.client
import http.server
import json
import os
import queue
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cli
import report
import tools
from server import Series, Site, daemon, purlin
from tools import BenchError

GITEA_PACKAGE = "gitea=1.25.5"
# In seconds.
TARGET, PATIENCE, POLL = 3.0, 120.0, 0.025
REPO = "acme/infra"
ADMIN, BOT = "site-admin", "purlin-bot"
PROJECTS = ["user", "network", "parents/a", "parents/b", "children/a", "children/b"]
APP_INI = """\
RUN_MODE = prod
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
logger.router.MODE =
"""


@dataclass(frozen=True)
class Gitea:
    address: str
    tokens: dict[str, str]

    def call(self, method: str, path: str, body: object = None) -> Any:
        headers = {
            "Authorization": f"token {self.tokens[ADMIN]}",
            "Content-Type": "application/json",
        }
        data = None if body is None else json.dumps(body).encode()
        return json.loads(send(self.address, method, f"/api/v1{path}", data, headers) or "null")


def send(address: str, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> str:
    connection = http.client.HTTPConnection(address, timeout=60)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        text = response.read().decode()
    finally:
        connection.close()
    if response.status >= 300:
        raise BenchError(f"{method} {path} gave {response.status}: {text}")
    return text


@contextmanager
def gitea(program: Path, folder: Path) -> Iterator[Gitea]:
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "app.ini").write_text(APP_INI.format(folder=folder, port=port))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": "gitea"}
    # It refuses to run as root, who therefore gets a user namespace with another ID.
    user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    command = [*user, str(program), "-c", str(folder / "app.ini")]
    tools.output_of([*command, "migrate"], env)

    def token(name: str) -> str:
        words = f"admin user create --username {name} --email {name}@example.test --access-token"
        flags = ["--random-password", "--must-change-password=false", f"--admin={name == ADMIN}"]
        return tools.output_of([*command, *words.split(), *flags], env).split()[-1]

    tokens = {name: token(name) for name in (ADMIN, BOT)}
    with daemon([*command, "web"], env, folder / "gitea.log", "Starting new Web server"):
        for _ in attempts("Gitea to listen"):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
        yield Gitea(f"127.0.0.1:{port}", tokens)


def attempts(what: str) -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        yield
        time.sleep(POLL)
    raise BenchError(f"gave up waiting for {what}")


class Relay(http.server.ThreadingHTTPServer):
    """Hands webhooks to Purlin, and notes when: Gitea sends them some time after the act."""

    def __init__(self, target: str) -> None:
        super().__init__(("127.0.0.1", 0), Courier)
        self.target = target
        self.arrivals: queue.Queue[tuple[str, float]] = queue.Queue()

    def arrival_of(self, action: str) -> float:
        try:
            while (arrival := self.arrivals.get(timeout=PATIENCE))[0] != action:
                pass
        except queue.Empty:
            raise BenchError(f"no webhook with the action {action} came") from None
        return arrival[1]


class Courier(http.server.BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["X-Gitea-Event"] == "pull_request":
            self.server.arrivals.put((json.loads(body)["action"], time.perf_counter()))
        send(self.server.target, "POST", "/events", body, dict(self.headers))
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def relay_to(target: str) -> Iterator[Relay]:
    with Relay(target) as relay:
        threading.Thread(target=relay.serve_forever).start()
        try:
            yield relay
        finally:
            relay.shutdown()


class Repository:
    def __init__(self, forge: Gitea, site: Site, relay: Relay) -> None:
        self.forge, self.relay, self.folder = forge, relay, site.folder / "repository"
        login = base64.b64encode(f"{ADMIN}:{forge.tokens[ADMIN]}".encode()).decode()
        self.env = {
            "PATH": site.env["PATH"],
            "HOME": site.env["HOME"],
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "http.extraHeader",
            "GIT_CONFIG_VALUE_0": f"Authorization: Basic {login}",
        }
        owner, name = REPO.split("/")
        forge.call("POST", "/orgs", {"username": owner})
        forge.call("POST", f"/orgs/{owner}/repos", {"name": name, "private": True})
        self.call("PUT", f"collaborators/{BOT}", {"permission": "admin"})
        config = {
            "url": f"http://127.0.0.1:{relay.server_port}/",
            "content_type": "json",
            "secret": site.env["ATLANTIS_GITEA_WEBHOOK_SECRET"],
        }
        hook = {"type": "gitea", "active": True, "config": config}
        self.call("POST", "hooks", hook | {"events": ["push", "pull_request", "issue_comment"]})
        left_by_runs = shutil.ignore_patterns(".*", "*.tfstate*", "*.preview")
        shutil.copytree(tools.ROOT / "examples/monorepo", self.folder, ignore=left_by_runs)
        self.git("init -q -b main")
        self.push("main")

    def call(self, method: str, path: str, body: object = None) -> Any:
        return self.forge.call(method, f"/repos/{REPO}/{path}", body)

    def git(self, words: str) -> str:
        who = ["-c", "user.name=Bench", "-c", "user.email=a@example.test"]
        command = ["git", "-C", str(self.folder), *who, *words.split()]
        # Gitea answers even a quiet push with advice.
        git = subprocess.run(command, env=self.env, capture_output=True, text=True, check=False)
        if git.returncode != 0:
            raise BenchError(f"git {words} failed:\n{git.stderr}")
        return git.stdout

    def push(self, branch: str) -> str:
        """Changes every project, and gives the commit."""
        for project in PROJECTS:
            with (self.folder / project / "main.tf").open("a") as file:
                file.write(f"# {secrets.token_hex(4)}\n")
        self.git("add .")
        self.git("commit -q -m Change")
        self.git(f"push -q http://{self.forge.address}/{REPO}.git HEAD:refs/heads/{branch}")
        return self.git("rev-parse HEAD").strip()

    def time_plan(self, number: int, commit: str, action: str) -> float:
        arrived = self.relay.arrival_of(action)
        for _ in attempts(f"the plan of #{number}"):
            comments = "".join(it["body"] for it in self.call("GET", f"issues/{number}/comments"))
            if commit[:10] not in comments:
                continue
            if f"projects: {len(PROJECTS)} planned." in comments:
                break
            if "failed" in comments.lower():
                raise BenchError(f"the plan of #{number} failed:\n{comments}")
        return time.perf_counter() - arrived

    def time_pull(self, branch: str) -> tuple[float, float]:
        """The seconds that its opening takes, and a push to it."""
        self.git(f"checkout -q -b {branch} main")
        commit = self.push(branch)
        rest()
        pull = {"head": branch, "base": "main", "title": branch}
        number = self.call("POST", "pulls", pull)["number"]
        opened = self.time_plan(number, commit, "opened")
        rest()
        pushed = self.time_plan(number, self.push(branch), "synchronized")
        self.call("PATCH", f"pulls/{number}", {"state": "closed"})
        self.relay.arrival_of("closed")
        return opened, pushed


def rest() -> None:
    """Lets the last statuses be written, and the locks be released."""
    time.sleep(2)


def measure(program: Path, options: argparse.Namespace) -> list[Series]:
    with tempfile.TemporaryDirectory(dir=options.out) as name, ExitStack() as stack:
        folder = Path(name).resolve()
        forge = stack.enter_context(gitea(gitea_program(), folder / "gitea"))
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PURLIN_ADMIN_TOKEN": secrets.token_hex(),
            "ATLANTIS_GITEA_BASE_URL": f"http://{forge.address}",
            "ATLANTIS_GITEA_USER": BOT,
            "ATLANTIS_GITEA_TOKEN": forge.tokens[BOT],
            "ATLANTIS_GITEA_WEBHOOK_SECRET": secrets.token_hex(),
            "ATLANTIS_REPO_ALLOWLIST": f"127.0.0.1/{REPO}",
        }
        site = Site(program, folder, env)
        address = stack.enter_context(purlin(site, "server", "-bind=127.0.0.1", "-port=0"))
        repository = Repository(forge, site, stack.enter_context(relay_to(address)))
        times = [repository.time_pull(f"change-{number}") for number in range(options.pulls)]
    opened, pushed = zip(*times, strict=True)
    return [
        Series("A pull request is opened", list(opened), TARGET),
        Series("It gets a push", list(pushed), TARGET),
    ]


def gitea_program() -> Path:
    install = [str(tools.ROOT / "scripts/install-tools"), GITEA_PACKAGE]
    prefix = os.environ.get("PURLIN_TEST_TOOLS") or tools.output_of(install).strip()
    return Path(prefix) / "bin/gitea"


def table(results: list[Series]) -> str:
    def row(series: Series) -> list[str]:
        times = [series.percentile(50), series.percentile(100), TARGET]
        return [series.label, *map(report.seconds, times)]

    header = ["From the webhook to the finished comment", "Median", "Slowest", "Target"]
    return report.table(header, map(row, results))


def method(options: argparse.Namespace, program: Path) -> str:
    version = tools.output_of([str(program), "version"]).splitlines()[0]
    gitea_version = tools.output_of([str(gitea_program()), "--version"]).split()[2]
    facts = [
        f"Command: `bench/pulls.py --pulls={options.pulls}`.",
        f"Hardware: {report.hardware()}, which also runs Gitea and the client.",
        f"Programs: {version} on SQLite, Gitea {gitea_version}.",
        "Each commit changes all six projects of `examples/monorepo`, which have no state yet and "
        + "need no provider download. The first pull request also fills the server's mirror.",
        "The time starts when Gitea delivers the webhook. It ends when the client, which asks "
        + f"every {POLL * 1000:.0f} ms, reads the comment with all six plans.",
    ]
    return "\n".join(f"- {fact}" for fact in facts)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--pulls", type=int, default=10, help="how many pull requests to time (default: 10)")
    options = cli.parse(parser)
    if options.pulls < 1:
        parser.error("--pulls must be positive")
    return options


def main() -> int:
    options = parse_options()
    program = cli.purlin(options)

    text = f"{table(measure(program, options))}\n\n{method(options, program)}\n"
    report.deliver("pulls", text, options.out, publish=options.publish)
    return 0


if __name__ == "__main__":
    cli.run(main)
