"""Which records a session has had before."""

from collections.abc import Mapping

from django.db import connection

from sessions.domain.records import Record
from sessions.formats.registry import fingerprint
from sessions.projections.models import Fingerprint

_ROWS_AT_ONCE = 10_000


def drop_duplicates(batch: Mapping[int, list[Record]]) -> dict[int, list[Record]]:
    """Note these records' fingerprints, and return by session's row the records that it had not seen."""
    first: dict[tuple[int, bytes], Record] = {}
    for session_id, records in batch.items():
        for record in records:
            first.setdefault((session_id, fingerprint(record)), record)
    given, new = list(first), set[tuple[int, bytes]]()
    with connection.cursor() as cursor:
        for start in range(0, len(given), _ROWS_AT_ONCE):
            chunk = given[start : start + _ROWS_AT_ONCE]
            # The ORM cannot say which rows a conflict-ignoring insert really added.
            insert = f"""INSERT INTO {Fingerprint._meta.db_table} (session_id, value)
                         VALUES {",".join(["(%s,%s)"] * len(chunk))}
                         ON CONFLICT DO NOTHING RETURNING session_id, value"""
            cursor.execute(insert, [value for pair in chunk for value in pair])
            new.update((session_id, bytes(value)) for session_id, value in cursor.fetchall())
    fresh: dict[int, list[Record]] = {session_id: [] for session_id in batch}
    for pair, record in first.items():
        if pair in new:
            fresh[pair[0]].append(record)
    return fresh
