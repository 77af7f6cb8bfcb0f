"""A request that resends its history is stored with only what is new, and a pointer to the record that has the rest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sessions.domain import exact_json
from sessions.domain.lenient import digest
from sessions.domain.records import Record, Repeats
from sessions.formats.registry import FORMATS
from sessions.log.models import Stream

BRANCHES = 8
"""How many conversations can take turns in one stream, each repeating its own history."""


def without_repeats(stream: Stream, records: list[Record]) -> list[Record]:
    """The records as they are to be stored at the end of the stream. Nothing is shared with another stream."""
    stored = list(records)
    for index, record in enumerate(records):
        if not (history := record.format and FORMATS[record.format].history(record.body)) or not history.length:
            continue
        elements = exact_json.value_at(record.body, history.path)
        for head in reversed(stream.histories):
            ordinal, length, held = head
            if length <= history.length and _digest(history.path, elements[:length]) == held:
                body = exact_json.with_value(record.body, history.path, elements[length:])
                stored[index] = replace(record, body=body, repeats=Repeats(ordinal, history.path, length))
                stream.histories.remove(head)
                break
        newest = [stream.record_count + index, history.length, _digest(history.path, elements[: history.length])]
        stream.histories = [*stream.histories, newest][-BRANCHES:]
    return stored


def _digest(path: tuple[str, ...], elements: list[Any]) -> str:
    return digest(exact_json.dumps([path, elements])).hex()


def with_repeats(record: Record, earlier: Callable[[int], Record]) -> Record:
    """The record as it was sent. `earlier` gives a record of the same stream, whole or as it is stored."""
    if not record.repeats:
        return record
    path, repeats = record.repeats.path, record.repeats
    pieces = [exact_json.value_at(record.body, path)]
    while True:
        source = earlier(repeats.record)
        own_length = repeats.length - (source.repeats.length if source.repeats else 0)
        pieces.append(exact_json.value_at(source.body, path)[:own_length])
        if not source.repeats:
            break
        repeats = source.repeats
    elements = [element for piece in reversed(pieces) for element in piece]
    return replace(record, body=exact_json.with_value(record.body, path, elements), repeats=None)
