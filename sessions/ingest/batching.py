"""Which records share a transaction."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from sessions.domain.records import Record
from sessions.ingest.joining import in_chains
from sessions.ingest.storing import Batch

# A transaction holds SQLite's only write lock, and a reviewer's decision may be waiting for it.
BATCH_RECORDS = 2000
BATCH_SESSIONS = 25

Sender = TypeVar("Sender")


def in_batches(buffer: Batch) -> Iterator[Batch]:
    """Keeping a session's records together saves merging it again for every few of them."""
    batch: dict[str, list[Record]] = {}
    size = sessions = 0
    for chain in in_chains(buffer):
        for key in chain:
            for start in range(0, len(buffer[key]), BATCH_RECORDS):
                batch[key] = buffer[key][start : start + BATCH_RECORDS]
                size += len(batch[key])
                if size >= BATCH_RECORDS:
                    yield batch
                    batch, size, sessions = {}, 0, 0
        sessions += bool(batch)
        if sessions >= BATCH_SESSIONS:
            yield batch
            batch, size, sessions = {}, 0, 0
    if batch:
        yield batch


def sharing_transactions(batches: Mapping[Sender, Batch]) -> Iterator[list[Sender]]:
    """Group small batches in order. Two that name one session go apart, so that each is told which were repeats."""
    group, keys, records = list[Sender](), set[str](), 0
    for sender, batch in batches.items():
        size = sum(map(len, batch.values()))
        is_full = len(keys) + len(batch) > BATCH_SESSIONS or records + size > BATCH_RECORDS
        if group and (is_full or not keys.isdisjoint(batch)):
            yield group
            group, keys, records = [], set(), 0
        if batch:
            group, keys, records = [*group, sender], keys | batch.keys(), records + size
    if group:
        yield group
