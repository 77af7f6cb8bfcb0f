"""Project a session again from the log alone."""

from collections.abc import Iterable, Iterator
from itertools import chain

from sessions.domain.records import OWN_CHANNELS, Entry
from sessions.infrastructure import sql
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.projections.aliases import joined_streams
from sessions.projections.daily.marking import mark_days_of_session
from sessions.projections.duplicates import store_fingerprints
from sessions.projections.faults import marking_faults
from sessions.projections.models import Fingerprint, Session
from sessions.projections.projector import RECORDS_AT_ONCE, Work, project_entries, reread
from sessions.projections.search.forgetting import forget_texts

_SEGMENTS_AT_ONCE = 8


def new_session(stream: Stream) -> Session:
    return sql.new(Session, project=stream.project, stream=stream, key=stream.name.removeprefix(Stream.SESSION_PREFIX))


def rebuild_session(session: Session) -> None:
    """Replace all that was derived for a locked session with what its log gives."""
    empty(session)
    blank = new_session(session.stream)
    blank.pk = session.pk
    sql.update(Session, [blank])
    reread(session)
    with marking_faults([session.pk], "reading the log"):
        replay([*joined_streams(session.project_id, session.key), session.stream], session)


def replay(streams: Iterable[Stream], session: Session) -> None:
    """Project streams' records into a session: its own, or those of sessions that have been joined to it."""
    for entries in in_batches(chain.from_iterable(map(read_entries, streams))):
        store_fingerprints(session, (each.record for each in entries if each.origin.channel not in OWN_CHANNELS))
        project_entries(session.project, [Work(session, entries)])


def in_batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Few enough at a time that a session of large records needs little memory."""
    batch, appends = list[Entry](), set[int]()
    for entry in entries:
        appends.add(entry.received_at)
        if len(batch) == RECORDS_AT_ONCE or len(appends) > _SEGMENTS_AT_ONCE:
            yield batch
            batch, appends = [], {entry.received_at}
        batch.append(entry)
    if batch:
        yield batch


def empty(session: Session) -> None:
    """Remove every row that was derived for it, but for its own."""
    sql.delete(Fingerprint, "session_id = %s", session.pk)
    forget_texts(session)
    mark_days_of_session(session)
    owned = (session.findings, session.items, session.turns, session.subagents, session.tasks, session.notes)
    for derived in (*owned, session.labels, session.model_choices):
        derived.all().only("pk").delete()
