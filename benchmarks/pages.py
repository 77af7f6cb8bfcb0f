"""How long pages take with a year of sessions, and with ten times as many. Then what the large store costs at rest.

Run it from the repository's root: python -m benchmarks.pages
Building the large store takes about a quarter of an hour. To measure stores that exist, use copies, since each gets a
user, keys, a few long sessions and waiting approvals.
"""

import argparse
import re
import secrets
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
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

LONG_SESSIONS, WAITING, MAX_GROWTH, STARTS = 5, 200, 1.5, 7
READER = "benchmark"
_LONG = "FROM agent_sessions_session WHERE task_count = 3"


class Group(NamedTuple):
    paths: dict[str, str]
    target_ms: int | None
    requests: int


class Store(NamedTuple):
    install: Install
    reader: httpx2.Client
    api: httpx2.Client
    groups: list[Group]

    def get(self, group: int, name: str) -> None:
        path = self.groups[group].paths[name]
        (self.api if path.startswith("/api/") else self.reader).get(self.install.url + path).raise_for_status()

    def ask(self) -> None:
        """With an id like a provider's, which is looked for in every session."""
        question = {"session_id": "sess_asking", "call_id": f"call_{secrets.token_hex(12)}", "tool": "pay"}
        self.api.post("/approvals", json=question | {"arguments": {}, "expires_in": 1}).raise_for_status()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    both: dict[str, Any] = {"nargs": 2, "metavar": ("SMALL", "LARGE")}
    parser.add_argument("--sessions", type=int, default=short_sessions.COUNT, help="in the large store")
    parser.add_argument("--stores", type=Path, help="measure these data folders, and build none", **both)
    parser.add_argument("--databases", default=["", ""], help="their DATABASE_URLs, if they have them", **both)
    parser.add_argument("--only", default="", metavar="PATTERN", help="measure only the pages with such names")
    options = parser.parse_args()
    numbers = [place * short_sessions.COUNT // options.sessions for place in range(options.sessions)]
    if options.stores:
        installs = map(_opened, options.stores, options.databases)
    else:
        installs = map(_built, [numbers[::10], numbers])
    with ExitStack() as stack:
        small, large = [_serve_at_rest(stack.enter_context(each)) for each in installs]
        _time_pages(small, large, options.only)
        small.install.stop()
        if not options.only:
            _at_rest(large.install)
    print_machine(large.install.env)


@contextmanager
def _built(numbers: list[int]) -> Iterator[Install]:
    with installed() as install:
        measured(install, "ingest", "-", stdin=short_sessions.lines(numbers))
        yield install


@contextmanager
def _opened(home: Path, database: str) -> Iterator[Install]:
    with TemporaryDirectory(prefix="watchbill-bench-") as folder:
        install = Install(Path(folder), cold=True, store=home.resolve(strict=True))
        install.env |= {"DATABASE_URL": database} if database else {}
        try:
            yield install
        finally:
            install.stop()


def _serve_at_rest(install: Install) -> Store:
    """Add what the pages need, and start the server."""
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
    return Store(install, install.signed_in(READER), api, _groups(install, api))


def _groups(install: Install, api: httpx2.Client) -> list[Group]:
    long_session, team = install.sql(f"SELECT min(key) {_LONG}"), workload.WORDS[0]
    failure = api.get("/failures").raise_for_status().json()["data"][0]["id"]
    return [
        Group(lists.pages(long_session) | figures.overviews(), 100, 21),
        Group(lists.searches(), 300, 7),
        Group(figures.pages(failure), 300, 5),
        Group(lists.unpromised(team) | figures.unpromised(team), None, 3),
    ]


def _time_pages(small: Store, large: Store, only: str) -> None:
    """The stores take turns, so that a change in the machine's speed does not pass for growth."""
    counts = [f"{each.install.sql('SELECT count(*) FROM agent_sessions_session'):,}" for each in (small, large)]
    print(f"With {' sessions, and with '.join(counts)}. A ! marks a miss.")
    for group, (paths, target_ms, requests) in enumerate(large.groups):
        print(f"The median of {requests} requests, with {f'a target of {target_ms} ms' if target_ms else 'no target'}:")
        for name in filter(re.compile(only).search, paths):
            _compare(name, [partial(each.get, group, name) for each in (small, large)], requests, target_ms)
    _compare("API: asking about a call", [small.ask, large.ask], 11)


def _compare(name: str, in_each: Sequence[Callable[[], None]], times: int, target_ms: int | None = None) -> None:
    pairs = [[_ms(work) for work in in_each] for _ in range(times)]
    before, now = map(statistics.median, zip(*pairs, strict=True))
    late, grew = "!" if target_ms and now > target_ms else " ", "!" if now / before > MAX_GROWTH else " "
    print(f"{before:6.0f} ms to {now:6.0f} ms{late} {now / before:5.2f} times{grew}  {name}", flush=True)


def _at_rest(install: Install) -> None:
    server, database = idle_percent(install, pid := install.processes[-1].pid)
    resident = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024
    also = "" if database is None else f", and PostgreSQL's connections {database:.2f}%"
    print(f"Idle for {IDLE_SECONDS} s, the server took {server:.2f}% of a core{also}. It held {resident / 1e6:.0f} MB.")
    start = _median_ms(install.serve, first=install.stop)
    install.stop()
    command = _median_ms(partial(install.add_key, "read"))
    print(f"The median of {STARTS}: a server's start took {start / 1000:.2f} s, and `key add` {command / 1000:.2f} s.")


def _median_ms(work: Callable[[], Any], first: Callable[[], None] = lambda: None) -> float:
    waits = []
    for _ in range(STARTS):
        first()
        waits.append(_ms(work))
    return statistics.median(waits)


def _ms(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


if __name__ == "__main__":
    main()
