"""Project sessions that are behind their logs. Several share a transaction where they can."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import groupby, islice

from django.db import transaction

from sessions.access.models import Project
from sessions.domain.limits import MIB
from sessions.domain.records import Channel, Origin
from sessions.domain.rows import OPENTELEMETRY
from sessions.infrastructure import sql
from sessions.infrastructure.compression import decompressed_size
from sessions.log.models import Segment, Stream
from sessions.log.reading import entries_in, read_segments
from sessions.projections.costs.book import hold_own_prices
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.locking import catch_up_each, lock_sessions, sessions_with_streams
from sessions.projections.models import Session
from sessions.projections.projector import RECORDS_AT_ONCE, Work, context_for, outcome_of, project_entries

STREAMS_AT_ONCE = 50
BYTES_AT_ONCE = 8 * MIB
LONG_SESSION = 1000
"""In records. Projecting rereads a whole trace, so a session of spans that is longer is left to the sweep."""
TURN_SECONDS = 2
_SEGMENTS_AT_ONCE = 100
_NEW = f"""{Stream._meta.db_table}.id IN %s AND unprojected_from = 0 AND last_seen_at IS NULL
           AND {Stream._meta.db_table}.record_count <= {RECORDS_AT_ONCE}"""
_ADDED_TO = f"""SELECT project_id, name, record_count - unprojected_from FROM {Stream._meta.db_table}
                WHERE id IN %s AND unprojected_from > 0 AND record_count - unprojected_from <= {RECORDS_AT_ONCE}"""
_IS_LONG_TRACE = f"""stream.record_count >= %s
                     AND EXISTS (SELECT 1 FROM {Session._meta.db_table}
                                 WHERE stream_id = stream.id AND runtime = '{OPENTELEMETRY}')"""
_BEHIND = f"""SELECT id FROM {Stream._meta.db_table} AS stream WHERE project_id = %s AND unprojected_from IS NOT NULL
              AND EXISTS (SELECT 1 FROM {Segment._meta.db_table}
                          WHERE stream_id = stream.id AND first_record >= unprojected_from AND channel IN %s
                          AND NOT (channel = '{Channel.API}' AND {_IS_LONG_TRACE}))"""
logger = logging.getLogger(__name__)
_one_at_a_time = threading.Lock()
"""The sweep and the gateway would otherwise both run the rules for the same new sessions."""


def project_backlog() -> None:
    project_streams(sorted(Stream.objects.filter(unprojected_from__isnull=False).values_list("pk", flat=True)))


def project_followed(project: Project) -> None:
    """Catch up with what a follower, the gateway or the API has just stored, leaving a large import to its workers."""
    if behind := _behind_on(project, Channel.CONNECTION, Channel.GATEWAY, Channel.API):
        list(catch_up_each(Stream.objects.filter(pk__in=behind)))


def project_posted(project: Project) -> None:
    """Catch up with what the API has acknowledged, so that a caller reads its own writes.

    If that cannot be done, as on a full disk, reading goes on without them.
    """
    if behind := _behind_on(project, Channel.API):
        try:
            project_streams(behind)
        except Exception as error:
            logger.warning("Records could not be projected (%s). A sweep will try again.", type(error).__name__)


def _behind_on(project: Project, *channels: Channel) -> list[int]:
    return sorted(pk for (pk,) in sql.fetch(_BEHIND, project.pk, list(map(str, channels)), LONG_SESSION))


def project_streams(stream_ids: list[int]) -> None:
    for start in range(0, len(stream_ids), STREAMS_AT_ONCE):
        some = stream_ids[start : start + STREAMS_AT_ONCE]
        with _in_turn():
            _project_those_that_are_new(some)
        _project_small_additions(some)
        list(catch_up_each(Stream.objects.filter(pk__in=some, unprojected_from__isnull=False)))


@contextmanager
def _in_turn() -> Iterator[None]:
    """Turns only save work, so nobody waits long. Whoever has the turn may need the waiter's lock or connection."""
    has_turn = _one_at_a_time.acquire(timeout=TURN_SECONDS)
    try:
        yield
    finally:
        if has_turn:
            _one_at_a_time.release()


def _project_small_additions(stream_ids: list[int]) -> None:
    """Sessions that have each had a little more from one sender share a transaction, and so its queries."""
    found = sorted(sql.fetch(_ADDED_TO, stream_ids))
    for project_id, rows in groupby(found, lambda row: row[0]):
        [project], keys, records = sql.select(Project, "id = %s", project_id), list[str](), 0
        for _, name, added in rows:
            if records + added > RECORDS_AT_ONCE:
                _project_together(project, keys)
                keys, records = [], 0
            keys, records = [*keys, name.removeprefix(Stream.SESSION_PREFIX)], records + added
        _project_together(project, keys)


def _project_together(project: Project, keys: list[str]) -> None:
    if len(keys) < 2:
        return
    with transaction.atomic():
        locked = set(lock_sessions(project, keys).values())
        behind = sorted((each for each in locked if each.stream.unprojected_from), key=lambda each: each.pk)
        # Only one batch, since its hooks can move the cursors of the others.
        for origin, batch in islice(_read_in_batches(behind), 1):
            Stream.objects.filter(pk__in=[work.session.stream_id for work in batch]).update(unprojected_from=None)
            for work in batch:
                work.session.stream.unprojected_from = None
            project_entries(project, batch, origin)
    meter_due_environments()


def _project_those_that_are_new(stream_ids: list[int]) -> None:
    new = sorted(sessions_with_streams(_NEW, stream_ids), key=lambda session: (session.project_id, session.pk))
    for project_id, sessions in groupby(new, lambda session: session.project_id):
        [project] = sql.select(Project, "id = %s", project_id)
        for origin, batch in _read_in_batches(sessions):
            _project_new(project, batch, origin)


def _read_in_batches(sessions: Iterable[Session]) -> Iterator[tuple[Origin, list[Work]]]:
    """The hooks hear of each origin's records apart, so a session that has several is left out."""
    batches, size = defaultdict[Origin, list[Work]](list), 0
    for session in sessions:
        cursor = session.stream.unprojected_from or 0
        segments = list(read_segments(session.stream, cursor, at_once=_SEGMENTS_AT_ONCE))
        with suppress(Exception):  # It is then projected in the usual way, which reports the fault.
            size += sum(decompressed_size(each.body) for each in segments if each.body)
            entries = list(entries_in(session.stream, segments, cursor))
            if len({entry.origin for entry in entries}) == 1:
                batches[entries[0].origin].append(Work(session, entries))
        if size >= BYTES_AT_ONCE:
            yield from batches.items()
            batches, size = defaultdict(list), 0
    yield from batches.items()


def _project_new(project: Project, batch: list[Work], origin: Origin) -> None:
    """The rules run before any lock is taken, so that writers are kept waiting only while the rows are saved."""
    prices, context, ready = hold_own_prices(project.pk), context_for(project), []
    for work in batch:
        with suppress(Exception):  # It is then projected in the usual way, which finds the record at fault.
            work.outcome = outcome_of(work, context)
            ready.append(work)
    if not ready:
        return
    with transaction.atomic():
        locked, unchanged = lock_sessions(project, [each.session.key for each in ready]), []
        if hold_own_prices(project.pk) != prices:
            return  # They changed before the locks were taken, so the caller projects these again.
        for work in ready:
            now = locked[work.session.key]
            same = now.stream_id == work.session.stream_id and now.stream.record_count == len(work.entries)
            if same and now.is_empty and now.stream.unprojected_from == 0:
                unchanged.append(replace(work, session=now))
        Stream.objects.filter(pk__in=[work.session.stream_id for work in unchanged]).update(unprojected_from=None)
        project_entries(project, unchanged, origin)
    meter_due_environments()
