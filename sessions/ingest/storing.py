"""The one way in. Whatever the source, records are logged and merged here, in one transaction."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier
from sessions.domain.times import to_micros
from sessions.formats.actions import CONTENT, without_content
from sessions.formats.envelopes import Record
from sessions.infrastructure import sql
from sessions.infrastructure.live import announce
from sessions.ingest.joining import join_responses
from sessions.ingest.redaction import Redactor
from sessions.log.models import Channel, Stream
from sessions.log.segments import WATCHBILL, Origin, append, drop_duplicates, lock_streams
from sessions.projections.aliases import aliases_of
from sessions.projections.costs.book import PriceBook
from sessions.projections.findings.models import Finding, Severity
from sessions.projections.models import Item, Session
from sessions.projections.projector import derive, meter_due_environments, new_session

SECRET_EXPOSED = "secret_exposed"
MAX_EXPOSURES = 20


class Changed(NamedTuple):
    session: Session
    items: list[Item]
    unmask: Callable[[Any], Any]
    """Puts back the secrets that were masked in this batch."""


Hook = Callable[[Project, list[Changed], Origin], None]
_hooks: list[Hook] = []
logger = logging.getLogger(__name__)


def on_ingest(hook: Hook) -> None:
    """Have it called with each batch's sessions, which are still locked. Neither an act nor a rebuild calls it."""
    if hook not in _hooks:
        _hooks.append(hook)


class Ingested(NamedTuple):
    """What became of the records that came under one id."""

    session_key: str
    """The session's own id."""
    stored: int = 0
    erased: bool = False
    """If so, they were dropped."""


def ingest(project: Project, batch: Mapping[str, list[Record]], origin: Origin) -> dict[str, Ingested]:
    """Store records by session id. They are committed when this returns."""
    book, changed, outcomes = PriceBook(), [], {}
    # A follower or an import can outlive a change to these.
    project.secret_patterns = sql.select(Project, "id = %s", project.pk)[0].secret_patterns
    masked = {
        key: (redactor := Redactor(project), redactor.with_records_masked(records)) for key, records in batch.items()
    }
    with transaction.atomic():
        joins = join_responses(project, batch, book)
        for key, act in joins.acts:
            record_action(project, key, act, by=WATCHBILL)
        arriving: defaultdict[Session, list[str]] = defaultdict(list)
        for key, session in _lock_sessions(project, batch).items():
            placed = joins.into_erased.get(session.key, session.key)
            if session.erased_at or placed != session.key:
                outcomes[key] = Ingested(placed, erased=True)
            else:
                arriving[session].append(key)
        for session, keys in arriving.items():
            stream, redactor = session.stream, masked[keys[0]][0]
            for key in keys[1:]:
                redactor.exposed |= masked[key][0].exposed
            fresh = drop_duplicates(stream, [record for key in keys for record in masked[key][1]])
            kept = set(map(id, fresh))
            outcomes |= {key: Ingested(session.key, len(kept & set(map(id, masked[key][1])))) for key in keys}
            if fresh:
                fresh = redactor.with_deltas_masked(fresh, stream.tails)
                derived = derive(session, append(stream, fresh, origin), book)
                _report_exposures(project, session, redactor)
                changed.append(Changed(*derived, redactor.unmask))
        if changed:
            announce(project.pk, "sessions", *(f"session/{each.session.key}" for each in changed))
            _call_hooks(project, changed, origin)
    meter_due_environments(book)
    return {key: outcomes[key] for key in batch}


@transaction.atomic
def record_action(project: Project, session_id: str, act: Json, *, by: str, at: datetime | None = None) -> None:
    """Log something that a person or Watchbill did to a session, which need not have been captured yet."""
    session, redactor = _lock_sessions(project, [session_id])[session_id], Redactor(project)
    act = without_content(act) if session.erased_at else act
    act = act | {name: redactor.mask(act[name], name) for name in CONTENT & act.keys()}
    record = Record(act, to_micros(at or timezone.now()))
    derive(session, append(session.stream, [record], Origin(Channel.ACT, by)), PriceBook())
    _report_exposures(project, session, redactor)
    announce(project.pk, "sessions", f"session/{session.key}")


def _report_exposures(project: Project, session: Session, redactor: Redactor) -> None:
    """One finding for each kind of secret in each item, so that a dump of keys is not a flood of findings."""
    found = {identifier(f"{each.kind} {each.item_id}"): each for each in redactor.exposed.values()}
    known = session.findings.filter(rule=SECRET_EXPOSED, key__in=found).values_list("key", flat=True) if found else ()
    for key in sorted(found.keys() - set(known))[:MAX_EXPOSURES]:
        message = f"A secret ({found[key].kind.replace('-', ' ')}) was exposed. It is masked here, but OpenAI has it."
        finding = Finding.raising(SECRET_EXPOSED, key, Severity.CRITICAL, message)
        record_action(project, session.key, finding | {"item_id": found[key].item_id}, by=WATCHBILL)


def lock_session(project: Project, session_id: str) -> str:
    """Hold off every other writer of this session until the transaction ends, and return its own id."""
    return _lock_streams(project, [session_id])[session_id].name.removeprefix(Stream.SESSION_PREFIX)


def _call_hooks(project: Project, changed: list[Changed], origin: Origin) -> None:
    for hook in _hooks:
        try:
            with transaction.atomic():
                hook(project, changed, origin)
        except (InterfaceError, OperationalError):
            raise
        except Exception:
            logger.exception("%s failed. The records are stored all the same.", hook.__module__)


def _lock_streams(project: Project, keys: Collection[str]) -> dict[str, Stream]:
    aliases = aliases_of(project, keys)
    while True:
        names = {key: Stream.SESSION_PREFIX + aliases.get(key, key) for key in keys}
        streams = lock_streams(project, names.values())
        before, aliases = aliases, aliases_of(project, keys)
        if before == aliases:  # Otherwise a session was joined to another while we waited for it.
            return {key: streams[name] for key, name in names.items()}


def _lock_sessions(project: Project, keys: Collection[str]) -> dict[str, Session]:
    """Ids of one session get one object, made if it is new."""
    locked = _lock_streams(project, keys)
    streams = {stream.pk: stream for stream in locked.values()}
    sessions = {session.stream_id: session for session in sql.select(Session, "stream_id IN %s", list(streams))}
    sql.insert(Session, created := [new_session(stream) for pk, stream in streams.items() if pk not in sessions])
    sessions |= {session.stream_id: session for session in created}
    for pk, session in sessions.items():
        session.stream, session.project = streams[pk], project
    return {key: sessions[stream.pk] for key, stream in locked.items()}
