"""A Watchbill of its own, used through real processes as a person would."""

import os
import re
import sqlite3
import ssl
import subprocess
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import psycopg

from tests.support import clock
from tests.support.databases import copy_sqlite_template, new_postgresql_database
from tests.support.processes import start_cold, start_warm
from tests.support.programs import eventually, free_port

PASSWORD = "correct horse battery"
DIRECT = {"timeout": 60, "trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
"""A client's options: no proxy, and no certificates to load."""


def printed_links(process):
    """The links for signing in that a server printed as it started."""
    return re.findall(r"http\S+/accounts/link/\S+", process.log.read_text())


class Install:
    """A `cold` one is just what a new user has: no database yet, and commands that start from nothing.

    `store` is a data folder that exists, to use with the database that it has or that DATABASE_URL names.
    """

    def __init__(self, folder, *, cold=False, command=None, store=None):
        self.folder, self.processes, self.port = folder, [], free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = os.environ | {"WATCHBILL_HOME": str(folder / "home")}
        self._start = partial(start_cold, command=command) if cold else start_warm
        if store:
            (folder / "home").symlink_to(store)
        elif server := os.environ.get("DATABASE_URL"):
            self.env["DATABASE_URL"] = new_postgresql_database(server, migrated=not cold)
        elif not cold:
            (folder / "home").mkdir(mode=0o700)
            copy_sqlite_template(folder / "home/watchbill.sqlite3")

    def speed_up(self, times=5):
        """Sweeps, polls and leases run this much faster in the processes that start from now on."""
        self.env[clock.VARIABLE] = str(times)

    def run(self, *arguments, stdin="", check=True):
        with TemporaryDirectory() as scratch:
            streams = [Path(scratch, name) for name in ("stdin", "stdout", "stderr")]
            streams[0].write_text(stdin)
            status = self._start(list(map(str, arguments)), self.env, self.folder, streams).wait()
            done = subprocess.CompletedProcess(arguments, status, streams[1].read_text(), streams[2].read_text())
        assert not check or done.returncode == 0, done.stderr
        return done

    def start(self, *arguments):
        """Run a command in the background. What it prints goes to the file `process.log`."""
        (log := self.folder / f"{arguments[0]}-{len(self.processes)}.log").touch()
        process = self._start(list(map(str, arguments)), self.env, self.folder, [Path(os.devnull), log, log])
        process.log = log
        self.processes.append(process)
        return process

    def serve(self, command="serve"):
        process = self.start(command, "--port", self.port)
        eventually(lambda: self.url in process.log.read_text() or process.poll() is not None, seconds=240)
        assert process.poll() is None, process.log.read_text()
        return process

    def ingest(self, capture):
        (self.folder / "capture.jsonl").write_bytes(capture)
        self.run("ingest", "capture.jsonl")

    def add_user(self, name, roles, *options):
        self.run("user", "add", name, "--role", roles, "--password-stdin", *options, stdin=PASSWORD)

    def add_key(self, scopes, *options):
        return self.run("key", "add", "test", "--scope", scopes, *options).stdout.strip()

    def api(self, scopes, *options):
        headers = {"Authorization": f"Bearer {self.add_key(scopes, *options)}"}
        return httpx2.Client(base_url=f"{self.url}/api/v1", headers=headers, **DIRECT)

    def signed_in(self, name):
        """A client with the cookies of someone who has filled in the sign-in form."""
        client = httpx2.Client(base_url=self.url, **DIRECT)
        client.get("/accounts/login/")
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        assert client.post("/accounts/login/", data={"login": name, "password": PASSWORD}).status_code == 302
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        return client

    def sql(self, statement):
        """The first value that it gives, if any."""
        with self._database() as database:
            cursor = database.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    @contextmanager
    def stalled(self):
        """The database takes no record until the block ends."""
        with self._database() as database:
            lock = "BEGIN; LOCK agent_sessions_stream IN EXCLUSIVE MODE"
            database.execute(lock if "DATABASE_URL" in self.env else "BEGIN IMMEDIATE")
            yield

    def _database(self):
        if url := self.env.get("DATABASE_URL"):
            return closing(psycopg.connect(url, autocommit=True))
        return closing(sqlite3.connect(self.folder / "home/watchbill.sqlite3", timeout=60, isolation_level=None))

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()
