"""How long pages take with a year of sessions, and with ten times as many. Then what the large store costs at rest.

Run it from the repository's root: python -m benchmarks.pages
Building the large store takes about a quarter of an hour. To measure stores that exist, use copies, since each gets a
user, keys, a few long sessions and waiting approvals. With DATABASE_URL set, that database is the store's.

    python -m benchmarks.pages --store SMALL --save small.json
    python -m benchmarks.pages --store LARGE --against small.json
"""

import argparse
import json
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx2

from benchmarks import figures, lists, short_sessions, workload
from benchmarks.harness import installed, measured, print_machine
from benchmarks.idle import IDLE_SECONDS, bring_to_rest, idle_percent
from tests.support.install import Install

LONG_SESSIONS, WAITING, MAX_GROWTH, STARTS = 5, 200, 1.5, 3
READER = "benchmark"
_LONG = "FROM agent_sessions_session WHERE task_count = 3"
Times = dict[str, float]
"""Milliseconds, by the name of a page."""


class Group(NamedTuple):
    paths: dict[str, str]
    target_ms: int | None
    requests: int


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sessions", type=int, default=short_sessions.COUNT, help="in the large store")
    parser.add_argument("--store", type=Path, metavar="HOME", help="measure this data folder, and build none")
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the times, and measure only pages")
    parser.add_argument("--against", type=Path, metavar="FILE", help="give the ratio to times that were kept")
    parser.add_argument("--only", default="", metavar="PATTERN", help="measure only the pages with such names")
    parser.add_argument("--requests", type=int, help="for each page (default: 3 to 11)")
    options = parser.parse_args()
    with _opened(options.store) if options.store else installed() as install:
        before: Times = json.loads(options.against.read_text()) if options.against else {}
        if not options.store:
            numbers = [place * short_sessions.COUNT // options.sessions for place in range(options.sessions)]
            measured(install, "ingest", "-", stdin=short_sessions.lines(numbers[::10]))
            before = _time_pages(install, _serve_at_rest(install), {}, options)
            install.stop()
            rest = (number for place, number in enumerate(numbers) if place % 10)
            measured(install, "ingest", "-", stdin=short_sessions.lines(rest))
        times = _time_pages(install, api := _serve_at_rest(install), before, options)
        api.close()
        if options.save:
            options.save.write_text(json.dumps(times, indent=1))
        elif not options.only:
            _at_rest(install)
    print_machine()


@contextmanager
def _opened(home: Path) -> Iterator[Install]:
    with TemporaryDirectory(prefix="watchbill-bench-") as folder:
        install = Install(Path(folder), cold=True, store=home.resolve(strict=True))
        try:
            yield install
        finally:
            install.stop()


def _serve_at_rest(install: Install) -> httpx2.Client:
    """Add what the pages need, and start the server. Return a client of its API."""
    api = install.api("read,ask")
    if not install.sql(f"SELECT count(*) FROM agent_sessions_user WHERE username = '{READER}'"):
        install.add_user(READER, "viewer,reviewer,auditor")
    if not install.sql(f"SELECT count(*) {_LONG}"):
        measured(install, "ingest", "-", stdin=workload.lines(LONG_SESSIONS, first=short_sessions.COUNT))
    install.serve()
    latest = [each["id"] for each in api.get("/sessions").raise_for_status().json()["data"]]
    waiting = install.sql("SELECT count(*) FROM approvals_approvalrequest WHERE status = 'pending'")
    for session_id in islice(cycle(latest), max(0, WAITING - waiting)):
        question = {"session_id": session_id, "call_id": f"call_{time.time_ns()}", "tool": "pay", "arguments": {}}
        api.post("/approvals", json=question).raise_for_status()
    install.stop()
    bring_to_rest(install)
    install.serve()
    return api


def _time_pages(install: Install, api: httpx2.Client, before: Times, options: argparse.Namespace) -> Times:
    long_session, team = install.sql(f"SELECT min(key) {_LONG}"), workload.WORDS[0]
    failure = api.get("/failures").raise_for_status().json()["data"][0]["id"]
    groups = [
        Group(lists.pages(long_session) | figures.overviews(), 100, 11),
        Group(lists.searches(), 300, 5),
        Group(figures.pages(failure), 300, 3),
        Group(lists.unpromised(team) | figures.unpromised(team), None, 3),
    ]
    reader, times = install.signed_in(READER), Times()
    print(f"With {install.sql('SELECT count(*) FROM agent_sessions_session'):,} sessions. A ! marks a miss.")
    for paths, target_ms, requests in groups:
        requests = options.requests or requests
        print(f"The median of {requests} requests, with {f'a target of {target_ms} ms' if target_ms else 'no target'}:")
        for name, path in paths.items():
            if re.search(options.only, name):
                client = api if path.startswith("/api/") else reader
                times[name] = _median_ms(partial(_get, client, install.url + path), requests)
                print(_line(name, before.get(name), times[name], target_ms), flush=True)
    return times


def _get(client: httpx2.Client, address: str) -> None:
    client.get(address).raise_for_status()


def _line(name: str, before: float | None, now: float, target_ms: int | None) -> str:
    shown = f"{now:6.0f} ms{'!' if target_ms and now > target_ms else ' '}"
    if before:
        shown = f"{before:6.0f} ms to {shown} {now / before:5.2f} times{'!' if now / before > MAX_GROWTH else ' '}"
    return f"{shown}  {name}"


def _at_rest(install: Install) -> None:
    server, database = idle_percent(install, pid := install.processes[-1].pid)
    resident = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024
    also = "" if database is None else f", and PostgreSQL's connections {database:.2f}%"
    print(f"Idle for {IDLE_SECONDS} s, the server took {server:.2f}% of a core{also}. It held {resident / 1e6:.0f} MB.")
    start = _median_ms(install.serve, STARTS, first=install.stop)
    install.stop()
    command = _median_ms(partial(install.add_key, "read"), STARTS)
    print(f"The median of {STARTS}: a server's start took {start / 1000:.2f} s, and `key add` {command / 1000:.2f} s.")


def _median_ms(work: Callable[[], Any], times: int, first: Callable[[], None] = lambda: None) -> float:
    waits = []
    for _ in range(times):
        first()
        began = time.perf_counter()
        work()
        waits.append(time.perf_counter() - began)
    return statistics.median(waits) * 1000


if __name__ == "__main__":
    main()
