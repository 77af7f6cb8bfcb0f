"""What one very long session costs to add to, and to open.

Run it from the repository's root: python -m benchmarks.long_session
"""

import argparse
import json
import statistics
import time
from random import Random

from playwright.sync_api import Page

from benchmarks import workload
from benchmarks.harness import installed, print_machine, signed_in_page

BATCH, RECORDS_PER_TASK, SAMPLES = 1_000, 79, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=200_000, help="roughly")
    options = parser.parse_args()
    envelopes = workload.session(Random(0), tasks=options.records // RECORDS_PER_TASK)

    with installed() as install, install.api("ingest,read") as api:
        install.add_user("reader", "viewer")
        install.serve()
        api.post("/events", content=b"".join(workload.lines(1, first=1))).raise_for_status()  # Warms the server.
        streamed, everything = [], []
        for start in range(0, len(envelopes), BATCH):
            batch = envelopes[start : start + BATCH]
            body, began = "\n".join(map(json.dumps, batch)), time.monotonic()
            api.post("/events", content=body).raise_for_status()
            everything.append(time.monotonic() - began)
            # The saved objects at the end are several times the size of events, so they are no comparison.
            if len(batch) == BATCH and "event_id" in batch[-1]["event"]:
                streamed.append(everything[-1])
        first, last = statistics.median(streamed[:SAMPLES]), statistics.median(streamed[-SAMPLES:])
        costs = f"{first * 1000:.0f} ms at first and {last * 1000:.0f} ms at last, {last / first:.1f} times as much"
        print(f"{len(envelopes):,} records in {sum(everything):.0f} s. A thousand events cost {costs}")

        session_id = envelopes[0]["session_id"]
        items = api.get(f"/sessions/{session_id}").json()["item_count"]
        with signed_in_page(install.url, "reader") as page:
            waits = [_opening(page, f"{install.url}/p/default/sessions/{session_id}/") for _ in range(SAMPLES)]
        usable = f"{statistics.median(waits):.2f} s, and in {waits[0]:.2f} s the first time"
        print(f"Its page, of {items:,} items, has rows and is connected in a median of {usable}")
    print_machine()


def _opening(page: Page, address: str) -> float:
    began = time.monotonic()
    page.goto(address)
    page.wait_for_selector("body[data-connected] .row")
    return time.monotonic() - began


if __name__ == "__main__":
    main()
