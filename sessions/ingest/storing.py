"""The one way in. Whatever the source, records are redacted, freed of duplicates and appended here."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier
from sessions.domain.records import Channel, Origin, Record
from sessions.domain.times import to_micros
from sessions.formats.actions import CONTENT, without_content
from sessions.ingest.joining import join_responses
from sessions.ingest.redaction import Redactor
from sessions.log.segments import WATCHBILL, append
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.duplicates import drop_duplicates
from sessions.projections.findings.models import Finding, Severity
from sessions.projections.locking import catch_up, lock_sessions, needs_rebuild
from sessions.projections.models import Session
from sessions.projections.projector import Work, project_entries, refresh_settings

SECRET_EXPOSED = "secret_exposed"
MAX_EXPOSURES = 20

Batch = Mapping[str, list[Record]]
"""By the id of the session, or of the response, that they came under."""


class Ingested(NamedTuple):
    """What became of the records that came under one id."""

    session_key: str
    """The session's own id."""
    stored: int = 0
    erased: bool = False
    """If so, they were dropped."""


def ingest(project: Project, batch: Batch, origin: Origin, *, deferred: list[int] | None = None) -> dict[str, Ingested]:
    """Store records. They are committed when this returns, and projected too unless a list is given as `deferred`.

    The ids of the streams that were left behind their logs are then added to that list.
    """
    if deferred is None:  # A caller that does not wait sends many batches, and does this when it chooses.
        refresh_settings(project)
    redactors = {key: Redactor(project) for key in batch}
    masked = {key: redactors[key].with_records_masked(records) for key, records in batch.items()}
    outcomes, arriving = {}, defaultdict[Session, list[str]](list)
    with transaction.atomic():
        joins = join_responses(project, batch)
        for key, action in joins.actions:
            record_action(project, key, action, by=WATCHBILL)
        for key, session in lock_sessions(project, batch).items():
            placed = joins.into_erased.get(session.key, session.key)
            if session.erased_at or placed != session.key:
                outcomes[key] = Ingested(placed, erased=True)
            else:
                arriving[session].append(key)
        catch_up(each for each in arriving if deferred is None or needs_rebuild(each))
        fresh = drop_duplicates({each.pk: [r for key in keys for r in masked[key]] for each, keys in arriving.items()})
        appending = {}
        for session, keys in arriving.items():
            kept, redactor = set(map(id, fresh[session.pk])), redactors[keys[0]]
            for key in keys:
                outcomes[key] = Ingested(session.key, len(kept.intersection(map(id, masked[key]))))
                redactor.exposed |= redactors[key].exposed
            if kept:
                appending[session] = redactor, redactor.with_deltas_masked(fresh[session.pk], session.stream.tails)
        needs_metering = _append(project, appending, origin, deferred)
    if needs_metering or joins.actions:
        meter_due_environments()
    return {key: outcomes[key] for key in batch}


def _append(
    project: Project, batch: dict[Session, tuple[Redactor, list[Record]]], origin: Origin, deferred: list[int] | None
) -> bool:
    """Append, and project what cannot wait. Secrets cannot, as they are known only in memory.

    Return whether any environment is now due to be metered.
    """
    waiting = {session for session, (redactor, _) in batch.items() if deferred is not None and not redactor.exposed}
    for session in batch:
        if session not in waiting:
            tails = session.stream.tails
            catch_up([session])
            session.stream.tails = tails
        elif session.stream.unprojected_from is None:
            session.stream.unprojected_from = session.stream.record_count
    appended = append([(session.stream, records) for session, (_, records) in batch.items()], origin)
    work = [Work(session, entries, batch[session][0].unmask) for session, entries in zip(batch, appended, strict=True)]
    project_entries(project, [each for each in work if each.session not in waiting], origin)
    for session, (redactor, _) in batch.items():
        _report_exposures(project, session, redactor)
    if deferred is not None:
        deferred += (session.stream_id for session in batch if session in waiting)
    return any(each.needs_metering for each in work)


@transaction.atomic
def record_action(project: Project, session_id: str, action: Json, *, by: str, at: datetime | None = None) -> None:
    """Log something that a person or Watchbill did to a session, which need not have been captured yet."""
    session, redactor = lock_sessions(project, [session_id])[session_id], Redactor(project)
    catch_up([session])
    refresh_settings(project)
    action = without_content(action) if session.erased_at else action
    action = action | {name: redactor.mask(action[name], name) for name in CONTENT & action.keys()}
    [entries] = append(
        [(session.stream, [Record(action, to_micros(at or timezone.now()))])], Origin(Channel.ACTION, by)
    )
    project_entries(project, [Work(session, entries)])
    _report_exposures(project, session, redactor)


def _report_exposures(project: Project, session: Session, redactor: Redactor) -> None:
    """One finding for each kind of secret in each item, so that a dump of keys is not a flood of findings."""
    found = {identifier(f"{each.kind} {each.item_id}"): each for each in redactor.exposed.values()}
    known = session.findings.filter(rule=SECRET_EXPOSED, key__in=found).values_list("key", flat=True) if found else ()
    for key in sorted(found.keys() - set(known))[:MAX_EXPOSURES]:
        message = f"A secret ({found[key].kind.replace('-', ' ')}) was exposed. It is masked here, but OpenAI has it."
        finding = Finding.raising(SECRET_EXPOSED, key, Severity.CRITICAL, message)
        record_action(project, session.key, finding | {"item_id": found[key].item_id}, by=WATCHBILL)
