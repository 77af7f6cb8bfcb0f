"""The one way in. Whatever the source, records are logged and merged here, in one transaction."""

import logging
from collections.abc import Callable, Mapping

from django.db import InterfaceError, OperationalError, transaction

from sessions.access.models import Project
from sessions.audit.log import Origin, append, append_act, lock_streams, remember
from sessions.audit.models import Stream
from sessions.costs.book import PriceBook
from sessions.derive import Derived, derive, meter_due_environments, new_session
from sessions.formats.exact_json import Json
from sessions.formats.records import Record
from sessions.live import announce
from sessions.tree.models import Session

Hook = Callable[[Project, list[Derived], Origin], None]
_hooks: list[Hook] = []
logger = logging.getLogger(__name__)


def on_ingest(hook: Hook) -> None:
    """Have it called with each batch's sessions, which are still locked. Neither an act nor a rebuild calls it."""
    if hook not in _hooks:
        _hooks.append(hook)


def ingest(project: Project, batch: Mapping[str, list[Record]], origin: Origin) -> int:
    """Store records by session id, and return how many were new. They are committed when this returns."""
    book, stored, changed = PriceBook(), 0, []
    with transaction.atomic():
        streams = list(lock_streams(project, (Stream.SESSION_PREFIX + key for key in batch)).values())
        for stream, session in zip(streams, _sessions_of(streams), strict=True):
            if fresh := remember(stream, batch[session.key]):
                changed.append(derive(session, append(stream, fresh, origin), book))
                stored += len(fresh)
        if changed:
            announce(project.pk, "sessions", *(f"session/{each.session.key}" for each in changed))
            _call_hooks(project, changed, origin)
    meter_due_environments(book)
    return stored


@transaction.atomic
def record_act(project: Project, session_id: str, act: Json, *, by: str) -> None:
    """Log something that a person or Watchbill did to a session, which need not have been captured yet."""
    stream, entries = append_act(project, Stream.SESSION_PREFIX + session_id, act, by=by)
    derive(_sessions_of([stream])[0], entries, PriceBook())
    announce(project.pk, "sessions", f"session/{session_id}")


def lock_session(project: Project, session_id: str) -> None:
    """Hold off every other writer of this session until the transaction ends."""
    lock_streams(project, [Stream.SESSION_PREFIX + session_id])


def _call_hooks(project: Project, changed: list[Derived], origin: Origin) -> None:
    for hook in _hooks:
        try:
            with transaction.atomic():
                hook(project, changed, origin)
        except (InterfaceError, OperationalError):
            raise
        except Exception:
            logger.exception("%s failed. The records are stored all the same.", hook.__module__)


def _sessions_of(streams: list[Stream]) -> list[Session]:
    sessions = {session.stream_id: session for session in Session.objects.filter(stream__in=streams)}
    created = Session.objects.bulk_create(new_session(stream) for stream in streams if stream.pk not in sessions)
    sessions |= {session.stream_id: session for session in created}
    return [sessions[stream.pk] for stream in streams]
