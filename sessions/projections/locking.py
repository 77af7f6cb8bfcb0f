"""Lock sessions against other writers. Whoever takes the lock finds the session up to date with its log."""

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, islice

from django.db import transaction
from django.db.models import QuerySet

from sessions.access.models import Project
from sessions.infrastructure import sql
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.log.segments import lock_streams
from sessions.projections.aliases import aliases_of, was_only_a_name
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.models import Session
from sessions.projections.projector import Work, in_runs, project_entries, refresh_settings, reread
from sessions.projections.rebuilding import new_session, rebuild_session

_STREAMS, _SESSIONS = Stream._meta.db_table, Session._meta.db_table
_SEGMENTS_AT_ONCE = 100


def lock_session(project: Project, session_id: str) -> str:
    """Hold off every other writer of this session until the transaction ends, and return its own id."""
    stream = _lock_streams(project, [session_id])[session_id]
    if stream.unprojected_from is not None:
        catch_up(lock_sessions(project, [session_id]).values())
    return stream.name.removeprefix(Stream.SESSION_PREFIX)


def lock_sessions(project: Project, keys: Collection[str]) -> dict[str, Session]:
    """Lock sessions, making any that are new. Ids of one session get one object. The caller must `catch_up`."""
    if len(keys) == 1 and (found := _lock_existing(project, *keys)):
        return {found.key: found}
    locked = _lock_streams(project, keys)
    streams = {stream.pk: stream for stream in locked.values()}
    sessions = {session.stream_id: session for session in sql.select(Session, "stream_id IN %s", list(streams))}
    sql.insert(Session, created := [new_session(stream) for pk, stream in streams.items() if pk not in sessions])
    sessions |= {session.stream_id: session for session in created}
    for pk, session in sessions.items():
        session.stream, session.project = streams[pk], project
    return {key: sessions[stream.pk] for key, stream in locked.items()}


def lock_and_catch_up(project: Project, keys: Collection[str], only: Iterable[str] | None = None) -> dict[str, Session]:
    """One session's hooks can write to another, so where there are several they are read again afterwards."""
    sessions = lock_sessions(project, keys)
    wanted = {sessions[key] for key in (keys if only is None else only)}
    behind = [each for each in wanted if each.stream.unprojected_from is not None]
    if not behind or len(set(sessions.values())) == 1:
        catch_up(behind)
        return sessions
    for key in sorted(each.key for each in behind):
        catch_up(lock_sessions(project, [key]).values())
    return lock_sessions(project, keys)


def _lock_existing(project: Project, key: str) -> Session | None:
    """The usual case, in one statement. Locking both rows has PostgreSQL read them again after any wait."""
    lock = "FOR NO KEY UPDATE" * sql.has_row_locks()
    where = f"{_STREAMS}.project_id = %s AND name = %s {lock}"
    for session in sessions_with_streams(where, project.pk, Stream.SESSION_PREFIX + key):
        session.project = session.stream.project = project
        return session
    return None


def sessions_with_streams(where: str, *values: object) -> Iterator[Session]:
    statement = f"""SELECT {sql.columns_of(Stream)}, {sql.columns_of(Session)}
                    FROM {_STREAMS} JOIN {_SESSIONS} ON stream_id = {_STREAMS}.id WHERE {where}"""
    for stored in sql.fetch(statement, *values):
        session = sql.from_stored(Session, stored[len(Stream._meta.fields) :])
        session.stream = sql.from_stored(Stream, stored)
        yield session


def _lock_streams(project: Project, keys: Collection[str]) -> dict[str, Stream]:
    aliases = aliases_of(project, keys)
    while True:
        names = {key: Stream.SESSION_PREFIX + aliases.get(key, key) for key in keys}
        streams = lock_streams(project, names.values())
        before, aliases = aliases, aliases_of(project, keys) if sql.has_row_locks() else aliases
        if before == aliases:  # Otherwise a session was joined to another while we waited for it.
            return {key: streams[name] for key, name in names.items()}


def catch_up(sessions: Iterable[Session]) -> None:
    """Project whatever is past these locked sessions' cursors."""
    for session in sessions:
        project, stream = session.project, session.stream
        if (cursor := stream.unprojected_from) is None:
            continue
        from_scratch, stream.unprojected_from = needs_rebuild(session), None
        sql.update(Stream, [stream], ("unprojected_from",))
        refresh_settings(project)
        if from_scratch:
            rebuild_session(session)
            continue
        # Only up to here, since hooks append actions, which they project themselves.
        waiting = islice(read_entries(stream, cursor, at_once=_SEGMENTS_AT_ONCE), stream.record_count - cursor)
        for origin, run in groupby(waiting, lambda entry: entry.origin):
            for entries in in_runs(run):
                project_entries(project, [Work(session, entries)], origin)
                # Hooks can have appended to it through objects of their own.
                reread(session)
                session.stream.refresh_from_db()


def needs_rebuild(session: Session) -> bool:
    """Whether a migration has asked for it to be projected again, by putting its cursor back to the start."""
    return session.stream.unprojected_from == 0 and not session.is_empty


def project_waiting(project: Project | None = None) -> None:
    """Catch up every session that is behind its log."""
    behind = Stream.objects.filter(unprojected_from__isnull=False)
    list(catch_up_each(behind.filter(project=project) if project else behind))


def sessions_to_upgrade() -> QuerySet[Stream]:
    """The streams of those for which `needs_rebuild` holds."""
    return Stream.objects.filter(
        unprojected_from__isnull=False, unprojected_from=0, session__last_seen_at__isnull=False
    )


def catch_up_each(streams: QuerySet[Stream]) -> Iterator[str]:
    """Bring these streams' sessions up to date, each in a transaction of its own, and yield their ids."""
    behind = sorted(streams.values_list("pk", "project", "name"))  # Sorting in SQL would pass over the index.
    projects = Project.objects.in_bulk({project for _, project, _ in behind})
    for _, project, name in behind:
        with transaction.atomic():
            key = name.removeprefix(Stream.SESSION_PREFIX)
            catch_up(lock_sessions(projects[project], [key]).values())
        yield key
    if behind:
        meter_due_environments()


def rebuild_project(project: Project) -> Iterator[Session]:
    """Project every session again from the log alone, each in a transaction of its own."""
    streams = project.streams.filter(name__startswith=Stream.SESSION_PREFIX).order_by("pk")
    for pk, name, session_id in list(streams.values_list("pk", "name", "session")):
        key = name.removeprefix(Stream.SESSION_PREFIX)
        if aliases_of(project, [key]) or (not session_id and was_only_a_name(Stream.objects.get(pk=pk))):
            continue
        with transaction.atomic():
            catch_up([session := lock_sessions(project, [key])[key]])
            refresh_settings(project)
            rebuild_session(session)
        meter_due_environments()
        yield session
