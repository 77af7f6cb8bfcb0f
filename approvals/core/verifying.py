"""Check that the approvals that pages and routes show are those that the log holds."""

from collections import defaultdict
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from approvals.core.tightening import TERMS
from approvals.models import ApprovalRequest
from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.notes import ApprovalStep, NoteKind
from sessions.domain.records import Channel, Entry
from sessions.domain.times import to_micros
from sessions.formats.actions import actions_in
from sessions.log.models import Stream
from sessions.log.reading import read_actions
from sessions.log.verify import failure
from sessions.projections.aliases import aliases_of, joined_streams
from sessions.projections.locking import lock_session
from sessions.projections.models import Note

_ERASED = ("arguments", "digest", "reasons")
_CALL = ("kind", "call_id", "tool", "digest")


def approvals_fault(project: Project) -> str:
    """Return the first disagreement between a project's approvals and its log, or an empty string."""
    fault = fault_among(project, _keys_in(project.streams.all(), project.approval_requests.all()))
    return fault and failure(project, fault)


def keys_with_approvals(project: Project, streams: list[Stream]) -> set[str]:
    """Return the ids of these streams' sessions that have an approval in the log or in a table."""
    keys = [stream.name.removeprefix(Stream.SESSION_PREFIX) for stream in streams]
    chosen = Stream.objects.filter(pk__in=[stream.pk for stream in streams])
    return _keys_in(chosen, project.approval_requests.filter(session_id__in=keys))


def fault_among(project: Project, keys: set[str]) -> str:
    """Return the first disagreement between these sessions' approvals and the log, or an empty string."""
    aliases = aliases_of(project, keys)
    for key in sorted({aliases.get(key, key) for key in keys}):
        if _disagreement(project, key):
            with transaction.atomic():  # A decision made between the two readings would look like one.
                key = lock_session(project, key)
                if fault := _disagreement(project, key):
                    return f"In session {key}, {fault}."
    return ""


def _keys_in(streams: QuerySet[Stream], requests: QuerySet[ApprovalRequest]) -> set[str]:
    with_actions = streams.filter(segments__channel__in=(Channel.ACTION, Channel.ERASURE)).values_list(
        "name", flat=True
    )
    names = [name for name in with_actions.distinct() if name.startswith(Stream.SESSION_PREFIX)]
    notes = Note.objects.filter(session__stream__in=streams, kind=NoteKind.APPROVAL)
    return {
        *(name.removeprefix(Stream.SESSION_PREFIX) for name in names),
        *requests.values_list("session_id", flat=True),
        *notes.values_list("session__key", flat=True),
    }


def _disagreement(project: Project, key: str) -> str:
    steps, erased = list[Entry](), False
    joined = joined_streams(project.pk, key)
    for stream in (*joined, *project.streams.filter(name=Stream.SESSION_PREFIX + key)):
        for entry in read_actions(stream):
            erased |= entry.origin.channel == Channel.ERASURE
            steps += actions_in(entry) if entry.origin.channel == Channel.ERASURE else [entry]
    steps = [step for step in steps if step.record.body["type"].startswith("approval.")]
    steps.sort(key=lambda step: step.observed[0] if joined else 0)
    logged, stored = (
        _as_logged(steps),
        _as_stored(project, [key, *(each.name.removeprefix(Stream.SESSION_PREFIX) for each in joined)]),
    )
    for id in sorted({*logged, *stored}):
        if id not in logged or id not in stored:
            return f"approval {id} is only in the {'log' if id in logged else 'tables'}"
        for name, value in stored[id].items():
            if value != logged[id].get(name) and not (erased and name in _ERASED):
                return f"approval {id} differs from the log in its {name.replace('_', ' ')}"
    return _page_disagreement(project, key, steps)


def _page_disagreement(project: Project, key: str, steps: list[Entry]) -> str:
    session = project.sessions.filter(key=key).first()
    notes = session.notes.filter(kind=NoteKind.APPROVAL) if session else []
    on_page = (note.facts_as(ApprovalStep) for note in notes)
    shown = sorted((each.approval_id, each.step, each.status, each.actor) for each in on_page)
    logged = sorted(
        (action["approval_id"], action["type"].partition(".")[2], action["status"], step.origin.actor)
        for step in steps
        if (action := step.record.body)
    )
    return "" if shown == logged else "the steps of approvals on its page differ from the log"


def _as_logged(steps: list[Entry]) -> dict[str, Json]:
    requests: defaultdict[str, Json] = defaultdict(lambda: {"votes": [], "reasons": [], "revision": 0})
    for step in steps:
        action, actor = step.record.body, step.origin.actor
        request, kind = requests[action["approval_id"]], action["type"].removeprefix("approval.")
        request |= {"status": action["status"], "deadline": action["deadline"]}
        if kind == "requested":
            request |= {name: action[name] for name in _CALL}
        if kind in ("requested", "tightened"):
            request |= {name: action.get(name, []) for name in TERMS}  # Version 1 logged no further rules.
        if kind in ("requested", "edited"):
            request |= {"arguments": exact_json.canonical(action["arguments"]), "revision": action.get("revision", 0)}
        if kind in ("voted", "approved", "denied") and "revision" in action:
            request["votes"] = sorted(
                [*request["votes"], (actor, action["revision"], kind != "denied", action["voted_at"])]
            )
            request["reasons"] = sorted([*request["reasons"], action["reason"] or ""])
    return requests


def _as_stored(project: Project, keys: list[str]) -> dict[str, dict[str, Any]]:
    return {
        request.id: {name: getattr(request, name) for name in ("status", "revision", *_CALL, *TERMS)}
        | {"arguments": exact_json.canonical(request.arguments)}
        | {
            "votes": sorted(
                (vote.member.actor, vote.revision, vote.approve, to_micros(vote.at)) for vote in request.decisions.all()
            )
        }
        | {"reasons": sorted(vote.reason for vote in request.decisions.all())}
        | {"deadline": request.deadline and to_micros(request.deadline)}
        for request in project.approval_requests.filter(session_id__in=keys).prefetch_related("decisions__member__user")
    }
