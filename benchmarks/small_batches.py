"""What records cost when they come a few at a time: one session in small batches, and long chains of responses.

Run it from the repository's root: python -m benchmarks.small_batches
"""

import asyncio
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random
from typing import Any

import django
from django.db import connection
from django.db.backends.utils import CursorWrapper

from benchmarks import workload
from benchmarks.harness import installed, print_machine
from sessions.domain.exact_json import Json

LINES = 5
CHAIN_LENGTHS = (250, 500, 1000)
START = 1_793_700_000


def main() -> None:
    with installed() as install:
        key = install.add_key("ingest")
        os.environ.update(install.env, DJANGO_SETTINGS_MODULE="dashboard.settings")
        django.setup()
        from django.test import Client

        client = Client(headers={"Authorization": f"Bearer {key}"}, SERVER_NAME="localhost")

        def post(records: list[Json]) -> None:
            reply = client.post("/api/v1/events", "\n".join(map(json.dumps, records)), "application/json")
            assert not reply.json()["refused"], reply.content

        records = workload.session(Random(1), tasks=3)
        with _counting_statements(f"POST /events, {len(records)} lines, {LINES} to a request"):
            for start in range(0, len(records), LINES):
                post(records[start : start + LINES])
        asyncio.run(_follow(workload.session(Random(2), tasks=3)))
        chains = {"newest first": _newest_first, "each resending its history": _resending, "one task": _calling}
        for name, chain in chains.items():
            for length in CHAIN_LENGTHS:
                _time_chain(f"{length:,} responses, {name}", chain(length), post)
        connection.close()
        print_machine()


@contextmanager
def _counting_statements(title: str) -> Iterator[None]:
    """On every thread, with savepoints. A statement that is run for many rows counts once."""
    run, statements = CursorWrapper._execute_with_wrappers, []  # type: ignore[attr-defined]

    def counted(cursor: CursorWrapper, sql: str, *rest: Any, **options: Any) -> Any:
        statements.append(sql)
        return run(cursor, sql, *rest, **options)

    CursorWrapper._execute_with_wrappers = counted  # type: ignore[attr-defined]
    yield
    CursorWrapper._execute_with_wrappers = run  # type: ignore[attr-defined]
    print(f"{title}: {sum(not each.startswith('BEGIN') for each in statements):,} statements")


async def _follow(records: list[Json]) -> None:
    """As a follower stores a stream: each few lines are committed before the next are given to it."""
    from sessions.access.models import Project
    from sessions.connectors.database import DatabaseThread
    from sessions.connectors.writer import Writer
    from sessions.projections.locking import project_waiting

    store, session_id = DatabaseThread(), records[0]["session_id"]
    writer = Writer(store, await store.run(Project.objects.get))
    running = asyncio.create_task(writer.run())
    with _counting_statements(f"A follower, {len(records)} lines, {LINES} to a commit"):
        for start in range(0, len(records), LINES):
            for each in records[start : start + LINES]:
                writer.add(session_id, each["at"], each["event"], listing=each.get("listing"))
            await writer.wait(session_id)
        await store.run(project_waiting)
    running.cancel()
    store.close()


def _time_chain(title: str, requests: Iterator[list[Json]], post: Callable[[list[Json]], None]) -> None:
    """One request for each response."""
    before, seconds, sent = _log_bytes(), 0.0, 0
    for records in requests:
        began = time.monotonic()
        post(records)
        seconds, sent = seconds + time.monotonic() - began, sent + len(json.dumps(records))
    print(f"{title}: {seconds:.1f} s, {sent / 1e6:.1f} MB sent, {(_log_bytes() - before) / 1e6:.2f} MB of log")


def _log_bytes() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT SUM(LENGTH(body)) FROM agent_sessions_segment")
        return int(cursor.fetchone()[0])


def _newest_first(length: int) -> Iterator[list[Json]]:
    for number in reversed(range(length)):
        previous = f"resp_back{length}_{number - 1}" if number else None
        yield [_response(f"back{length}_{number}", number) | {"previous_response_id": previous}]


def _resending(length: int) -> Iterator[list[Json]]:
    history: list[Json] = []
    for number in range(length):
        response = _response(f"resent{length}_{number}", number)
        history.append({"role": "user", "content": _words(-number - 1)})
        request = {"type": "watchbill.request", "response_id": response["id"], "request": {"input": history}}
        yield [{"session_id": f"resent{length}", "event": each} for each in (request, response)]
        history += response["output"]


def _calling(length: int) -> Iterator[list[Json]]:
    """Each response calls a function, so that they all continue the first one's task."""
    for number in range(length):
        name, previous = f"loop{length}_{number}", f"loop{length}_{number - 1}"
        call = {
            "type": "function_call",
            "id": f"fc_{name}",
            "call_id": f"call_{name}",
            "name": "look",
            "arguments": "{}",
        }
        result = {"type": "function_call_output", "call_id": f"call_{previous}", "output": _words(number)}
        sent = {"input": [result], "previous_response_id": f"resp_{previous}"} if number else {"input": "Look"}
        request = {"type": "watchbill.request", "response_id": f"resp_{name}", "request": sent}
        yield [request, _response(name, number) | {"output": [call]}]


def _response(name: str, number: int) -> Json:
    content = [{"type": "output_text", "text": _words(number)}]
    return {
        "id": f"resp_{name}",
        "object": "response",
        "created_at": START + 10 * number,
        "status": "completed",
        "model": "gpt-6-sol",
        "output": [{"type": "message", "id": f"msg_{name}", "role": "assistant", "content": content}],
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }


def _words(seed: int) -> str:
    return " ".join(Random(f"text {seed}").choices(workload.WORDS, k=20))


if __name__ == "__main__":
    main()
