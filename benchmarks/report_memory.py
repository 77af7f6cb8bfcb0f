"""The peak memory and time of `watchbill report`, as the number of sessions grows.

Each report is a process of its own. Run it from the repository's root: python -m benchmarks.report_memory
"""

import argparse
import json
from collections.abc import Iterator

from benchmarks.harness import installed, measured, print_machine

FORMATS = ("html", "csv", "bundle", "pdf")
START = 1_793_700_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()

    with installed() as install:
        capture, out, stored = install.folder / "capture.jsonl", install.folder / "report", 0
        print("sessions  format  peak MiB  seconds  file MiB")
        for count in sorted(options.sessions):
            with capture.open("w") as file:
                for number in range(stored, count):
                    file.writelines(json.dumps(record) + "\n" for record in _small_session(number))
            measured(install, "ingest", capture)
            measured(install, "checkpoint")  # As the timer would have, so that sealing is not counted.
            stored = count
            for format in options.formats:
                peak, seconds = measured(install, "report", "--format", format, "--out", out)
                size = out.stat().st_size / 2**20
                print(f"{count:8,}  {format:6}  {peak:8.0f}  {seconds:7.1f}  {size:8.1f}", flush=True)
    print_machine()


def _small_session(number: int) -> Iterator[dict[str, object]]:
    """One task, with a request, a command and an answer."""
    key, turn, at = f"sess_{number:06}", f"turn_{number:06}", START + 60 * number
    agent = {"id": "agent_1", "name": "billing", "model": "gpt-6-astra", "service_tier": "default"}
    yield {"id": key, "object": "agent.session", "agent": agent, "status": "idle", "created_at": at}
    yield {
        "id": turn,
        "object": "agent.session.turn",
        "session_id": key,
        "status": "completed",
        "created_at": at,
        "started_at": at,
        "completed_at": at + 10,
        "usage": {"input_tokens": 10_000, "input_tokens_details": {"cached_tokens": 8_000}, "output_tokens": 200},
    }
    items: list[dict[str, object]] = [
        {"type": "message", "role": "user", "content": f"Check order {number}, and refund it if it never came."},
        {"type": "command_execution", "command": f"orders show {number}", "output": "delivered", "exit_code": 0},
        {"type": "message", "role": "assistant", "content": "It was delivered, so I made no refund."},
    ]
    for index, item in enumerate(items):
        yield {"session_id": key, "event": item | {"id": f"item_{index}", "turn_id": turn, "status": "completed"}}


if __name__ == "__main__":
    main()
