"""How many records a second `POST /api/v1/events` takes from eight clients, beside the first release.

Run it from the repository's root: python -m benchmarks.events
"""

import argparse
import statistics
import time
from pathlib import Path

from benchmarks import peers, posting
from benchmarks.harness import installed, print_machine, wait_until_projected

SESSIONS = {50: 120, 5: 24}
"""By the size of a batch."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the two servers take turns, and the median is given")
    rounds, release = parser.parse_args().rounds, peers.first_release()
    for size, sessions in SESSIONS.items():
        work = posting.batches(sessions, size)
        pairs = [(_rate(work, release), _rate(work)) for _ in range(rounds)]
        then, now = map(statistics.median, zip(*pairs, strict=True))
        ratios = ", ".join(f"{ours / theirs:.1f}" for theirs, ours in pairs)
        rates = f"{now:,.0f} records a second, and {then:,.0f} for {peers.FIRST_RELEASE}"
        print(f"Batches of {size}: {rates}; {now / then:.1f} times ({ratios})", flush=True)
    print_machine()


def _rate(work: list[list[bytes]], release: Path | None = None) -> float:
    with installed(release) as install:
        key = install.add_key("ingest")
        install.serve()
        posting.post(posting.batches(1, 50, first=10**6), key, [install.port])  # To warm up.
        stored, began = posting.post(work, key, [install.port])
        if not release:  # That projects before it replies.
            wait_until_projected(install)
        return stored / (time.monotonic() - began)


if __name__ == "__main__":
    main()
