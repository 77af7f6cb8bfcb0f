"""How long a reviewer's decision takes while a large import runs, in another process and inside the server.

Run it from the repository's root: python -m benchmarks.decision_wait
"""

import argparse
import statistics
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from random import Random
from tempfile import NamedTemporaryFile

from benchmarks import workload
from benchmarks.harness import installed, print_machine
from tests.support.install import Install

TARGET_MS = 1000
Importer = Callable[[Install, Path], Callable[[], bool]]
"""Starts an import, and returns a way to ask whether it is still running."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=500)
    options = parser.parse_args()

    print(f"A decision over HTTP, during an import of {options.sessions:,} sessions")
    slowest = 0.0
    with NamedTemporaryFile(suffix=".jsonl") as capture:
        capture.writelines(workload.lines(options.sessions))
        capture.flush()
        for name, importer in (("watchbill ingest", _by_command), ("the Import page", _by_upload)):
            waits = _measure(importer, Path(capture.name))
            print(
                f"{name}: {len(waits)} decisions, median {statistics.median(waits):.0f} ms, worst {max(waits):.0f} ms"
            )
            slowest = max(slowest, *waits)
    print(f"The target, every one within {TARGET_MS} ms, is {'met' if slowest <= TARGET_MS else 'missed'}.")
    print_machine()


def _by_command(install: Install, capture: Path) -> Callable[[], bool]:
    process = install.start("ingest", capture)
    return lambda: process.poll() is None


def _by_upload(install: Install, capture: Path) -> Callable[[], bool]:
    with capture.open("rb") as file:
        install.signed_in("reviewer").post("/p/default/import/", files={"captures": file})
    return lambda: install.sql("SELECT status FROM agent_sessions_upload") in ("queued", "running")


def _measure(importer: Importer, capture: Path) -> list[float]:
    with installed() as install:
        install.add_user("reviewer", "reviewer,operator")
        asker, reviewer = install.api("ask"), install.api("review", "--user", "reviewer")
        install.serve()
        reviewer.get("/approvals")  # The first request loads the site's code.
        running, numbers, random, waits = importer(install, capture), count(), Random(0), []
        while running():
            question = {"session_id": "asking", "call_id": f"call_{next(numbers)}", "tool": "pay", "arguments": {}}
            request = asker.post("/approvals", json=question).raise_for_status().json()["id"]
            time.sleep(random.random() / 2)  # So that the decision falls at any point of a batch.
            began = time.perf_counter()
            reviewer.post(f"/approvals/{request}/decisions", json={"decision": "approve"}).raise_for_status()
            waits.append((time.perf_counter() - began) * 1000)
        if install.sql("SELECT count(*) FROM agent_sessions_session") <= 1:
            raise SystemExit("The import failed.")
        return waits


if __name__ == "__main__":
    main()
