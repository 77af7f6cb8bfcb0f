"""The Agents SDK: its traces and spans as facts."""

from collections.abc import Iterator

from sessions.formats.exact_json import Json
from sessions.formats.facts import Fact


def is_record(body: Json) -> bool:
    return body.get("object") in ("trace", "trace.span")


def read_facts(body: Json) -> Iterator[Fact]:
    yield from ()
