"""What the benchmarks share. With DATABASE_URL set, each install gets a new database on that server."""

import os
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

from dashboard.demo.simulator.server import Simulator
from dashboard.demo.simulator.service import API_KEY
from tests.support.install import PASSWORD, Install
from tests.support.processes import WATCHBILL


@contextmanager
def installed(command: Path | None = None) -> Iterator[Install]:
    """`command` is that of another release."""
    with TemporaryDirectory(prefix="watchbill-bench-") as folder:
        install = Install(Path(folder), cold=True, command=command)
        if command:
            install.env.pop("PYTHONPATH", None)
        try:
            yield install
        finally:
            install.stop()


def backlog(install: Install) -> int:
    """How many sessions have records that are stored and not yet projected."""
    return int(install.sql("SELECT count(*) FROM agent_sessions_stream WHERE unprojected_from IS NOT NULL"))


def wait_until_projected(install: Install) -> None:
    while backlog(install):
        time.sleep(0.02)


def serve_following(install: Install, simulator: Simulator) -> None:
    install.env["OPENAI_API_KEY"] = API_KEY
    install.run("connect", "--base-url", simulator.base_url)
    install.serve()


def measured(install: Install, *arguments: str | Path, stdin: Iterable[bytes] = ()) -> tuple[float, float]:
    """Run a command, and return its peak resident memory in MiB and its seconds."""
    began = time.monotonic()
    command = [WATCHBILL, *arguments]
    with subprocess.Popen(command, env=install.env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        assert process.stdin
        process.stdin.writelines(stdin)
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"watchbill {arguments[0]} failed.")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), time.monotonic() - began


@contextmanager
def signed_in_page(address: str, name: str) -> Iterator[Page]:
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    chromium = chromium or sys.exit("This benchmark needs chromium on PATH.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"]).new_page()
        page.goto(address)
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_selector("body[data-connected]")
        yield page


def print_machine(env: Mapping[str, str] = os.environ) -> None:
    database = "PostgreSQL" if env.get("DATABASE_URL") else "SQLite"
    system = f"{platform.system()} {platform.machine()}"
    print(f"{database}, {system}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
