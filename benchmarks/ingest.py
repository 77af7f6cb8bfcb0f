"""How fast a file is imported, and what its records take on disk and in memory.

Run it from the repository's root: python -m benchmarks.ingest
"""

import argparse
import hashlib
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from benchmarks import workload
from benchmarks.harness import installed, measured, print_machine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=1_000)
    options = parser.parse_args()
    _by_file(options.sessions)
    print_machine()


def _by_file(count: int) -> None:
    with installed() as install, installed() as small:
        with (capture := install.folder / "capture.jsonl").open("wb") as file:
            file.writelines(workload.lines(count))
        lines, before = _floor(capture)
        size = capture.stat().st_size
        print(f"{count:,} sessions of {lines / count:.0f} lines and {size / count / 1000:.0f} kB")

        install.run("verify")  # Makes the database.
        _, starting = measured(install, "ingest", "-", stdin=workload.lines(1, first=count))
        peak, seconds = measured(install, "ingest", capture)
        seconds -= starting
        floor = (before + _floor(capture)[1]) / 2  # The machine's speed can change meanwhile.
        rates = f"{count / seconds:.1f} sessions a second; the floor does {count / floor:.0f}"
        print(f"import: {rates}; {seconds / floor:.1f} times its time")

        small.run("verify")
        small_peak, _ = measured(small, "ingest", "-", stdin=workload.lines(count // 10))
        print(f"peak memory: {small_peak:.0f} MiB for a tenth of the file, {peak:.0f} MiB for all of it")
        stored = sum(path.stat().st_size for path in install.folder.glob("home/watchbill.sqlite3*"))
        stored = stored or install.sql("SELECT pg_database_size(current_database())")
        print(f"disk: {stored / size:.3f} of the capture's size")


def _floor(capture: Path) -> tuple[int, float]:
    """The least that any store must do: parse, hash and insert each line once, with 2,000 to a synced commit."""
    capture.with_suffix(".floor").unlink(missing_ok=True)
    began, count = time.monotonic(), 0
    with closing(sqlite3.connect(capture.with_suffix(".floor"))) as store, capture.open("rb") as file:
        store.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
            "CREATE TABLE record (session TEXT, event TEXT, hash BLOB, line BLOB, UNIQUE (session, event))"
        )
        for count, line in enumerate(file, 1):
            envelope, digest = json.loads(line), hashlib.sha256(line).digest()
            row = (envelope["session_id"], envelope["event"].get("event_id") or digest.hex(), digest, line)
            store.execute("INSERT OR IGNORE INTO record VALUES (?, ?, ?, ?)", row)
            if count % 2_000 == 0:
                store.commit()
        store.commit()
    return count, time.monotonic() - began


if __name__ == "__main__":
    main()
