"""The one way in. Whatever the source, records are redacted, freed of duplicates and appended here."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from operator import is_not
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier
from sessions.domain.records import Channel, Origin, Record
from sessions.domain.rows import RESPONSES
from sessions.domain.times import to_micros
from sessions.formats.actions import CONTENT, without_content
from sessions.ingest.continued_responses import record_continuations
from sessions.ingest.joining import Joins, join_sessions
from sessions.ingest.redaction import Redactor
from sessions.ingest.traced_responses import find_traced_responses
from sessions.log.segments import WATCHBILL, append
from sessions.projections.aliases import is_erased
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.duplicates import drop_duplicates, store_fingerprints
from sessions.projections.findings.models import Finding, Severity
from sessions.projections.locking import catch_up, lock_and_catch_up, lock_sessions, needs_rebuild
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
    behind: int | None = None
    """The id of the session's stream, if they are still to be projected."""
    joined: Sequence[str] = ()
    """Stored sessions that a name has just made part of this one."""


class _Appending(NamedTuple):
    session: Session
    records: list[Record]
    redactor: Redactor


def ingest(project: Project, batch: Batch, origin: Origin, *, deferred: bool = False) -> dict[str, Ingested]:
    """Store records. They are committed when this returns, and projected too unless `deferred`."""
    if not deferred:  # A caller that does not wait sends many batches, and does this when it chooses.
        refresh_settings(project)
    redactors = {key: Redactor(project) for key in batch}
    masked = {key: redactors[key].with_records_masked(records) for key, records in batch.items()}
    outcomes, arriving, appending = {}, defaultdict[Session, list[str]](list), []
    with transaction.atomic():
        joins = _join(project, masked)
        at_once = [key for key in batch if not deferred or redactors[key].exposed]
        for key, session in lock_and_catch_up(project, batch, only=at_once).items():
            placed = joins.into_erased.get(session.key, session.key)
            if session.erased_at or placed != session.key:
                outcomes[key] = Ingested(placed, erased=True)
            else:
                arriving[session].append(key)
        catch_up(filter(needs_rebuild, arriving))  # Until then, their fingerprints are missing.
        fresh = drop_duplicates({each: [r for key in keys for r in masked[key]] for each, keys in arriving.items()})
        for session, keys in arriving.items():
            redactor = redactors[keys[0]]
            for key in keys:
                redactor.exposed |= redactors[key].exposed
            records = _prepare(session, fresh[session], redactor, deferred=deferred)
            if session.stream.lacks_fingerprints and any(map(is_not, records, fresh[session])):
                # The log will have deltas masked, and so cannot give their fingerprints.
                store_fingerprints(session, fresh[session])
                session.stream.lacks_fingerprints = False
            appending += [_Appending(session, records, redactor)] if records else []
            kept, behind = set(map(id, fresh[session])), session.stream.unprojected_from is not None
            for key in keys:
                stored = len(kept.intersection(map(id, masked[key])))
                outcomes[key] = Ingested(session.key, stored, behind=session.stream_id if behind else None)
        needs_metering = _append(project, appending, origin)
        record_continuations(project, joins.continued, origin)
        _leave_out_of_traces(project, {key: masked[key] for key in batch if outcomes[key].stored})
    if needs_metering or joins.actions or joins.continued:
        meter_due_environments()
    return {key: outcomes[key]._replace(joined=joins.by_name.get(outcomes[key].session_key, ())) for key in batch}


def join_stored(project: Project, batch: Batch) -> None:
    """Make the joins that these records would make if they arrived now. The caller has a transaction open."""
    record_continuations(project, _join(project, batch).continued)


def join_by_name(project: Project, keys: list[str], name: str, *, by: str) -> None:
    """Join stored sessions as if their records had come under this name. The caller has a transaction open."""
    _join(project, {key: [Record({}, format=RESPONSES, named_session=name)] for key in keys}, by=by)
    transaction.on_commit(meter_due_environments)


def _join(project: Project, batch: Batch, *, by: str = WATCHBILL) -> Joins:
    joins = join_sessions(project, batch)
    for key, action in joins.actions:
        record_action(project, key, action, by=by)
    return joins


def _leave_out_of_traces(project: Project, batch: Batch) -> None:
    for key, action in find_traced_responses(project, batch):
        if not is_erased(project, key):
            record_action(project, key, action, by=WATCHBILL)


def _prepare(session: Session, records: list[Record], redactor: Redactor, *, deferred: bool) -> list[Record]:
    """Mask the deltas, and either catch the session up or set its cursor before these records."""
    tails = dict(session.stream.tails)
    records = redactor.with_deltas_masked(records, tails)
    if not deferred or redactor.exposed:  # Policy needs the secrets, which are known only in memory.
        catch_up([session])
    elif records and session.stream.unprojected_from is None:
        session.stream.unprojected_from = session.stream.record_count
    session.stream.tails = tails
    return records


def _append(project: Project, batch: list[_Appending], origin: Origin) -> bool:
    """Append, and project the sessions that are not behind. Return whether any environment is due to be metered."""
    appended = append([(each.session.stream, each.records) for each in batch], origin)
    work = [
        Work(session, entries, redactor.unmask)
        for (session, _, redactor), entries in zip(batch, appended, strict=True)
        if session.stream.unprojected_from is None
    ]
    needs_metering = project_entries(project, work, origin)
    for session, _, redactor in batch:
        _report_exposures(project, session, redactor)
    return needs_metering


def record_action(project: Project, session_id: str, action: Json, *, by: str, at: datetime | None = None) -> None:
    """Log something that a person or Watchbill did to a session, which need not have been captured yet."""
    record_actions(project, session_id, [action], by=by, at=at)


@transaction.atomic
def record_actions(
    project: Project, session_id: str, actions: list[Json], *, by: str, at: datetime | None = None
) -> None:
    """In one append, and projected once."""
    catch_up([session := lock_sessions(project, [session_id])[session_id]])
    refresh_settings(project)
    redactor, records = Redactor(project), []
    for action in map(without_content, actions) if session.erased_at else actions:
        masked = action | {name: redactor.mask(action[name], name) for name in CONTENT & action.keys()}
        records.append(Record(masked, to_micros(at or timezone.now())))
    [entries] = append([(session.stream, records)], Origin(Channel.ACTION, by))
    project_entries(project, [Work(session, entries)])
    _report_exposures(project, session, redactor)


def _report_exposures(project: Project, session: Session, redactor: Redactor) -> None:
    """One finding for each kind of secret in each item, so that a dump of keys is not a flood of findings."""
    found = {identifier(f"{each.kind} {each.item_id}"): each for each in redactor.exposed.values()}
    known = session.findings.filter(rule=SECRET_EXPOSED, key__in=found).values_list("key", flat=True) if found else ()
    for key in sorted(found.keys() - set(known))[:MAX_EXPOSURES]:
        kind = found[key].kind.replace("-", " ")
        message = f"A secret ({kind}) was exposed. It is masked here, but the model's provider has it."
        finding = Finding.raising(SECRET_EXPOSED, key, Severity.CRITICAL, message)
        record_action(project, session.key, finding | {"item_id": found[key].item_id}, by=WATCHBILL)
