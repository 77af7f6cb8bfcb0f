"""What callers cost a server while they wait for decisions, and how soon each is answered. It reads Linux's /proc.

With REDIS_URL set, a second server takes the decisions. Run it from the repository's root: python -m benchmarks.waiting
"""

import argparse
import asyncio
import json
import os
import resource
import statistics
import time
from copy import copy
from pathlib import Path
from random import Random

import httpx2

from benchmarks.harness import installed, print_machine
from tests.support.install import Install
from tests.support.programs import free_port
from watchbill_client._gate import LONG_POLL

TARGET_PERCENT, TARGET_MS = 5, 250
SAMPLE_SECONDS = 20
APPROVE = {"decision": "approve"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=int, default=1000)
    parser.add_argument("--decisions", type=int, default=30)
    parser.add_argument("--wait", type=float, default=LONG_POLL, help="seconds until a caller asks again")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (options.callers + 1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    with installed() as install:
        install.add_user("reviewer", "reviewer")
        server, deciding = install.serve(), copy(install)
        if os.environ.get("REDIS_URL"):
            deciding.port = free_port()
            deciding.url = f"http://127.0.0.1:{deciding.port}"
            deciding.serve()
        asker, reviewer = install.api("ask"), deciding.api("review", "--user", "reviewer")
        questions = (
            {"session_id": f"sess_{n // 20}", "call_id": f"call_{n}", "tool": "pay", "arguments": {}}
            for n in range(options.callers + options.decisions)
        )
        requests = [asker.post("/approvals", json=each).raise_for_status().json()["id"] for each in questions]
        reviewer.get("/approvals")  # The first request loads the site's code.
        asyncio.run(_measure(install, server.pid, asker.headers["Authorization"], reviewer, requests, options))
    print_machine()


async def _measure(
    install: Install, pid: int, key: str, reviewer: httpx2.Client, requests: list[str], options: argparse.Namespace
) -> None:
    async def call(request: str, first_wait: float) -> float:
        """Return when the approval was heard. A full HTTP client would take too much of the machine."""
        reader, writer = await asyncio.open_connection("127.0.0.1", install.port)
        wait, status = first_wait, "pending"
        while status == "pending":
            line = f"GET /api/v1/approvals/{request}?wait={wait}&quiet=true HTTP/1.1"
            writer.write(f"{line}\r\nHost: localhost\r\nAuthorization: {key}\r\n\r\n".encode())
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            wait = options.wait
            if not head.startswith(b"http/1.1 204"):
                body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                status = json.loads(body)["status"]
        writer.close()
        assert status == "approved"
        return time.perf_counter()

    async def sample(name: str) -> float:
        await asyncio.sleep(4)
        before = _processor_seconds(pid)
        await asyncio.sleep(SAMPLE_SECONDS)
        percent = (_processor_seconds(pid) - before) / SAMPLE_SECONDS * 100
        threads = len(list(Path(f"/proc/{pid}/task").iterdir()))
        print(f"{name}: {percent:.1f}% of a core, {threads} threads, {_connections(install, pid)} open connections")
        return percent

    async def wait_and_decide(name: str, first_waits: list[float]) -> None:
        callers = {
            each: asyncio.create_task(call(each, wait)) for each, wait in zip(requests, first_waits, strict=False)
        }
        percent, delays = await sample(name), []
        for request in random.sample(list(callers), options.decisions):
            await asyncio.sleep(random.random() / 10)
            began = time.perf_counter()
            reply = await asyncio.to_thread(reviewer.post, f"/approvals/{request}/decisions", json=APPROVE)
            reply.raise_for_status()
            delays.append((await callers[request] - began) * 1000)
            requests.remove(request)
        print(
            f"  sending a decision to its answer: median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms"
        )
        print(f"  The target, under {TARGET_PERCENT}% of a core, is {'met' if percent < TARGET_PERCENT else 'missed'}.")
        print(f"  The target, every one within {TARGET_MS} ms, is {'met' if max(delays) <= TARGET_MS else 'missed'}.")
        for caller in callers.values():
            caller.cancel()

    random, count = Random(0), options.callers
    await sample("Nobody waiting")
    await wait_and_decide(f"{count:,} callers waiting", [60] * count)
    evenly_spread = [options.wait * (n + 1) / count for n in range(count)]
    await wait_and_decide(f"The same, each asking again every {options.wait:g} s", evenly_spread)


def _processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _connections(install: Install, pid: int) -> int:
    """Count the open database connections, including those that are idle in a pool."""
    if os.environ.get("DATABASE_URL"):
        return install.sql("SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()")
    return sum(each.resolve().name == "watchbill.sqlite3" for each in Path(f"/proc/{pid}/fd").iterdir())


if __name__ == "__main__":
    main()
