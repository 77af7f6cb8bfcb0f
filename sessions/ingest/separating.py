"""Undo a join that rests on a name alone. Each session that was joined still has its streams, and gets them back."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from django.db import transaction

from sessions.access.models import Project
from sessions.domain.grouping import Grouping
from sessions.domain.records import OWN_CHANNELS, Entry, split_address
from sessions.formats.registry import format_of
from sessions.infrastructure.errors import Conflict
from sessions.infrastructure.live import announce
from sessions.ingest.joining import lock_joins
from sessions.ingest.storing import record_action
from sessions.log.models import Stream
from sessions.log.reading import read_actions, read_entries
from sessions.log.segments import lock_streams, log_administration
from sessions.projections.aliases import JOIN_ACTIONS, joined_streams, was_only_a_name
from sessions.projections.comments import comments_on
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.locking import catch_up, lock_sessions
from sessions.projections.models import Session
from sessions.projections.projector import refresh_settings
from sessions.projections.rebuilding import empty, rebuild_session

SeparationHook = Callable[[Project, str, Session], None]
_hooks: list[SeparationHook] = []


@dataclass
class Parts:
    """The sessions that were joined to one."""

    free: dict[str, set[str]] = field(default_factory=dict)
    """Those that can be separated, each with every id that goes with it."""
    tied: list[str] = field(default_factory=list)
    """Those that a record, an approval or a finding in the session's own stream refers to."""


def on_separation(hook: SeparationHook) -> None:
    """Have it called with the id that a session has left, and the session."""
    if hook not in _hooks:
        _hooks.append(hook)


def parts_of(session: Session) -> Parts:
    grouping, parts = Grouping({}), Parts()
    findings = _streams_of_findings(session, joined := joined_streams(session.project_id, session.key))
    noted = _streams_of_noted_steps(session, joined)
    for stream in (*joined, session.stream) if joined else ():
        ids = {id for entry in read_entries(stream) for id in _ids_in(entry, findings, noted)}
        for id in ids if stream == session.stream else {*ids, *_joined_to(stream)}:
            grouping.link(_key_of(stream), id)
    for key in _streams_of_asked_calls(session, joined):
        grouping.link(session.key, key)
    groups = {id: group for group in grouping.groups() for id in group}
    for key in sorted(_joined_to(session.stream) & set(map(_key_of, joined))):
        if grouping.are_together(key, session.key):
            parts.tied.append(key)
        elif not groups.get(key, set()) & parts.free.keys():
            parts.free[key] = groups.get(key, {key})
    return parts


def separate(project: Project, key: str, *, by: str) -> list[str]:
    """Return the ids of the sessions that stand alone again."""
    with transaction.atomic():
        lock_joins(project)
        catch_up([session := lock_sessions(project, [key])[key]])
        if session.erased_at or not (parts := parts_of(session).free):
            raise Conflict("No part of this session can be separated from it.")
        hold = session.facts.hold if session.held else None
        lock_streams(project, (Stream.SESSION_PREFIX + part for part in parts))
        refresh_settings(project)
        _give_back_ids(session, parts)
        rebuild_session(session)
        for part, restored in lock_sessions(project, parts).items():
            rebuild_session(restored)
            record_action(project, session.key, {"type": "session.separated", "session_id": part}, by=by)
            record_action(project, part, {"type": "session.restored", "from": session.key}, by=by)
            if hold and not restored.held:
                record_action(project, part, {"type": "hold.placed", "reason": hold.reason}, by=hold.by)
            for hook in _hooks:
                hook(project, session.key, restored)
        log_administration(project, "session.separated", by=by, session=session.key, sessions=list(parts))
        if was_only_a_name(session.stream) and not joined_streams(project.pk, session.key):
            project.aliases.filter(session_key=session.key).delete()
            empty(session)
            session.delete()
        announce(project.pk, "sessions", "findings", "approvals", f"session/{key}")
    meter_due_environments()
    return list(parts)


def separated_from(project: Project, key: str) -> list[Session]:
    """Return the sessions that were joined under this name, if undoing that left no session with it."""
    stream = project.streams.filter(name=Stream.SESSION_PREFIX + key, session=None).first()
    if stream is None or not was_only_a_name(stream):
        return []
    keys = {each.record.body["session_id"] for each in read_actions(stream)}
    return list(project.sessions.filter(key__in=keys).order_by("key"))


def _give_back_ids(session: Session, parts: dict[str, set[str]]) -> None:
    owners, moving = {id: part for part, ids in parts.items() for id in ids}, defaultdict(list)
    aliases = session.project.aliases.filter(session_key=session.key)
    for pk, key in aliases.values_list("pk", "key"):
        moving[owners.get(key)].append(pk)
    for part in parts:
        aliases.filter(key=part).delete()
        aliases.filter(pk__in=moving[part]).update(session_key=part)


def _key_of(stream: Stream) -> str:
    return stream.name.removeprefix(Stream.SESSION_PREFIX)


def _joined_to(stream: Stream) -> set[str]:
    actions = (each.record.body for each in read_actions(stream))
    latest = {each["session_id"]: each["type"] for each in actions if each["type"] in JOIN_ACTIONS}
    return {key for key, type in latest.items() if type == "session.joined"}


def _ids_in(entry: Entry, findings: dict[tuple[str, str], str], noted: dict[str, str]) -> Iterator[str]:
    """Two streams that have any of these in common must stay in one session."""
    record, body = entry.record, entry.record.body
    if entry.origin.channel in OWN_CHANNELS:
        ids = [body.get(name) for name in ("approval_id", "response_id", "previous_response_id", "traced_in")]
        ids.append(findings.get((body.get("rule", ""), body.get("key", ""))))
        # A note can quote its step, so it has to go when the step is erased.
        ids.append(noted.get(body["item_id"]) if body.get("type") == "note.added" else None)
    else:
        format = format_of(record)
        ids = [record.response_id, *format.predecessors(body), format.fallback_session(body)]
        ids.append(format.group_of and format.group_of(body))
    return filter(None, ids)


def _streams_of_asked_calls(session: Session, streams: list[Stream]) -> set[str]:
    """The ids of those that hold a call which was asked about under the session's name. Apart from its request,
    the call could be asked about and released again."""
    keys = {each.pk: _key_of(each) for each in streams}
    actions = (each.record.body for each in read_actions(session.stream)) if streams else ()
    asked = {each["call_id"] for each in actions if each["type"].startswith("approval.") and each.get("call_id")}
    calls = session.items.filter(call_id__in=asked).values_list("records", flat=True)
    return {keys[id] for records in calls for id, _ in map(split_address, records) if id in keys}


def _streams_of_noted_steps(session: Session, streams: list[Stream]) -> dict[str, str]:
    """By the key of each step that has a note, the id of the stream that holds it."""
    keys, items = {each.pk: _key_of(each) for each in streams}, (each.item for each in comments_on([session.pk]))
    return {item.key: keys.get(split_address(item.records[0])[0], "") for item in items if item}


def _streams_of_findings(session: Session, streams: list[Stream]) -> dict[tuple[str, str], str]:
    """By rule and key, the id of the stream that holds the finding's step."""
    keys, findings = {each.pk: _key_of(each) for each in streams}, session.findings.exclude(item_key="")
    records = dict(session.items.filter(key__in=findings.values("item_key")).values_list("key", "records"))
    return {
        (each.rule, each.key): keys.get(split_address(records[each.item_key][0])[0], "")
        for each in findings
        if records.get(each.item_key)
    }
