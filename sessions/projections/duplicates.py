"""Which records a session has had before.

A session that arrives whole seldom gets more, so its fingerprints are not stored. If more comes, they are made
from its log.
"""

from collections.abc import Iterable, Mapping

from django.db import connection

from sessions.domain.records import OWN_CHANNELS, Record
from sessions.formats.registry import fingerprint
from sessions.infrastructure import sql
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.projections.faults import marking_faults
from sessions.projections.models import Fingerprint, Session

LEAST_FOR_WHOLE_SESSION = 60
"""In records. A smaller first batch is more likely the start of a stream."""
_ROWS_AT_ONCE = 10_000


def drop_duplicates(batch: Mapping[Session, list[Record]]) -> dict[Session, list[Record]]:
    """Return the records that each of these locked sessions had not seen. The caller appends them."""
    store_missing_fingerprints(batch)
    distinct = {session: _by_fingerprint(records) for session, records in batch.items()}
    for session, records in distinct.items():
        is_new = session.is_empty and not session.stream.record_count
        session.stream.lacks_fingerprints = is_new and len(records) >= LEAST_FOR_WHOLE_SESSION
    new = _store([(each.pk, value) for each in batch if not each.stream.lacks_fingerprints for value in distinct[each]])
    return {
        session: [
            each for value, each in own.items() if session.stream.lacks_fingerprints or (session.pk, value) in new
        ]
        for session, own in distinct.items()
    }


def store_fingerprints(session: Session, records: Iterable[Record]) -> None:
    _store([(session.pk, value) for value in _by_fingerprint(records)])


def store_missing_fingerprints(sessions: Iterable[Session]) -> None:
    lacking = [session for session in sessions if session.stream.lacks_fingerprints]
    for session in lacking:
        captured = (each.record for each in read_entries(session.stream) if each.origin.channel not in OWN_CHANNELS)
        with marking_faults([session.pk], "reading the log"):  # Damage to it must not keep new records out.
            store_fingerprints(session, captured)
        session.stream.lacks_fingerprints = False
    sql.update(Stream, [session.stream for session in lacking], ("lacks_fingerprints",))


def _by_fingerprint(records: Iterable[Record]) -> dict[bytes, Record]:
    first: dict[bytes, Record] = {}
    for record in records:
        first.setdefault(fingerprint(record), record)
    return first


def _store(rows: list[tuple[int, bytes]]) -> set[tuple[int, bytes]]:
    """Return those that were new."""
    new = set[tuple[int, bytes]]()
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        chunk = rows[start : start + _ROWS_AT_ONCE]
        # The ORM cannot say which rows a conflict-ignoring insert really added.
        insert = f"""INSERT INTO {Fingerprint._meta.db_table} (session_id, value)
                     VALUES {",".join(["(%s,%s)"] * len(chunk))}
                     ON CONFLICT DO NOTHING RETURNING session_id, value"""
        with connection.cursor() as cursor:
            cursor.execute(insert, [value for pair in chunk for value in pair])
            new.update((session_id, bytes(value)) for session_id, value in cursor.fetchall())
    return new
