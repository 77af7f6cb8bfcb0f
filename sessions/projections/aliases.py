"""A Responses session answers to several ids, and its records can be in several streams."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from django.db.models import QuerySet, Value
from django.db.models.functions import Concat

from sessions.access.models import Project
from sessions.infrastructure import sql
from sessions.log.models import Stream
from sessions.log.segments import Entry
from sessions.projections.models import Alias, Session

_RECORD_BITS = 32


def aliases_of(project: Project, keys: Iterable[str]) -> dict[str, str]:
    """For those of these ids that are aliases, their sessions' own."""
    found: dict[str, str] = {}
    remaining = iter(keys)
    while chunk := list(islice(remaining, 5000)):
        aliases = sql.select(Alias, "project_id = %s AND key IN %s", project.pk, chunk)
        found |= {alias.key: alias.session_key for alias in aliases}
    return found


def own_key(project: Project, key: str) -> str:
    return aliases_of(project, [key]).get(key, key)


def session_named(project: Project, key: str) -> QuerySet[Session]:
    return project.sessions.filter(key=own_key(project, key))


def joined_streams(project_id: int, key: str) -> list[Stream]:
    """The streams of the sessions that were joined to this one. Nothing more is appended to them but a tombstone."""
    names = Alias.objects.filter(project=project_id, session_key=key).values(
        name=Concat(Value(Stream.SESSION_PREFIX), "key")
    )
    return list(Stream.objects.filter(project=project_id, name__in=names).order_by("pk"))


def as_joined(stream: Stream, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Number a joined stream's records so that they cannot be taken for the session's own."""
    return (replace(entry, ordinal=entry.ordinal | stream.pk << _RECORD_BITS) for entry in entries)


def place_of(session: Session, ordinal: int) -> tuple[Stream | None, int]:
    stream_id, own_ordinal = divmod(ordinal, 1 << _RECORD_BITS)
    if not stream_id:
        return session.stream, own_ordinal
    return next(
        (each for each in joined_streams(session.project_id, session.key) if each.pk == stream_id), None
    ), own_ordinal
