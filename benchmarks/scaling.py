"""Whether more web processes, and more workers, store more. It needs Linux, `redis-server` and DATABASE_URL.

Run it from the repository's root: python -m benchmarks.scaling
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import posting, workload
from benchmarks.harness import installed, print_machine, wait_until_projected
from tests.support.install import Install
from tests.support.programs import accepts_connections, eventually, free_port, redis

PROCESSES = (1, 2, 3)
POSTED_SESSIONS, BATCH = 200, 50
UPLOADS, SESSIONS_IN_EACH = 24, 12


def main() -> None:
    if not os.environ.get("DATABASE_URL"):
        print("Scaling is not measured: several processes need PostgreSQL. Set DATABASE_URL.")
        return
    work = posting.batches(POSTED_SESSIONS, BATCH)
    files = [b"".join(workload.lines(SESSIONS_IN_EACH, first=at * SESSIONS_IN_EACH)) for at in range(UPLOADS)]
    for count in PROCESSES:
        _web_processes(count, work)
    for count in PROCESSES:
        _workers(count, files)
    print_machine()


def _web_processes(count: int, work: list[list[bytes]]) -> None:
    with _deployment() as install:
        key, ports = install.add_key("ingest"), [free_port() for _ in range(count)]
        for port in ports:
            install.start("serve", "--port", port)
        eventually(lambda: all(map(accepts_connections, ports)))
        posting.post(posting.batches(1, BATCH, first=10**6), key, ports)  # To warm up.
        wait_until_projected(install)

        def store() -> None:
            posting.post(work, key, ports)
            wait_until_projected(install)

        _measure(f"Web processes: {count}", install, store)


def _workers(count: int, files: list[bytes]) -> None:
    with _deployment() as install:
        install.add_user("operator", "operator")
        for _ in range(count):
            install.start("worker")
        install.serve()
        operator = install.signed_in("operator")

        def store(captures: list[bytes]) -> None:
            for capture in captures:
                reply = operator.post("/p/default/import/", files={"captures": ("capture.jsonl", capture)})
                assert reply.is_redirect
            eventually(
                lambda: not install.sql("SELECT count(*) FROM agent_sessions_upload WHERE status != 'done'"), 600
            )

        store([b"".join(workload.lines(1, first=10**6 + at)) for at in range(12)])  # To warm up.
        _measure(f"Workers: {count}", install, lambda: store(files))


@contextmanager
def _deployment() -> Iterator[Install]:
    with redis() as address, installed() as install:
        install.env["REDIS_URL"] = address
        yield install


def _measure(name: str, install: Install, store: Callable[[], None]) -> None:
    records = "SELECT sum(record_count) FROM agent_sessions_stream"
    before, idle, began = install.sql(records), _idle_seconds(), time.monotonic()
    store()
    seconds = time.monotonic() - began
    busy = 1 - (_idle_seconds() - idle) / seconds / (os.cpu_count() or 1)
    rate = int(install.sql(records) - before) / seconds
    print(f"{name}. {rate:,.0f} records a second, with the cores {busy:.0%} busy", flush=True)


def _idle_seconds() -> float:
    _, _, _, _, idle, waiting_for_disk, *_ = Path("/proc/stat").read_text().split()
    return (int(idle) + int(waiting_for_disk)) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    main()
