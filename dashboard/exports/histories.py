"""What became of a request for approval, step by step."""

from collections.abc import Iterator
from datetime import datetime

from approvals.models import RELEASED, ApprovalRequest
from dashboard.exports.chunks import Chunk
from dashboard.exports.wording import in_words, lines, timestamp
from sessions.domain import exact_json
from sessions.domain.notes import ApprovalStep


def history(request: ApprovalRequest, chunk: Chunk) -> str:
    steps = sorted(_steps(request, chunk), key=lambda step: step[0])
    told = [f"{timestamp(at, chunk.selection.zone)}: {what}" for at, what in steps]
    logged_edits = sum(note.facts_as(ApprovalStep).step == "edited" for note in chunk.approval_steps[request.id])
    # An edit is named even if its step could not be read from the log.
    return lines(*told, *(f"Edited by {editor}" for editor in chunk.editors[request.id][logged_edits:]))


def earlier_arguments(request: ApprovalRequest, chunk: Chunk) -> list[tuple[int, object]]:
    """Return each revision before the last. They come from the log, where secrets are masked."""
    steps = (note.facts_as(ApprovalStep) for note in chunk.approval_steps[request.id])
    versions = ((step.revision, step.arguments) for step in steps if step.arguments is not None)
    return [(revision, arguments) for revision, arguments in versions if revision < request.revision]


def arguments_in_full(request: ApprovalRequest, chunk: Chunk) -> str:
    if not request.revision:
        return exact_json.pretty(request.arguments)
    versions, released = earlier_arguments(request, chunk), ""
    if request.status in RELEASED:
        released = f"It was released as it stood after edit {request.revision}: {exact_json.pretty(request.arguments)}"
    else:
        versions.append((request.revision, request.arguments))
    told = [f"{f'After edit {n}' if n else 'As asked'}: {exact_json.pretty(each)}" for n, each in versions]
    return lines(released, *told)


def _steps(request: ApprovalRequest, chunk: Chunk) -> Iterator[tuple[datetime, str]]:
    asked = f"Asked by {request.asker}" if request.asker else "Asked by the agent"
    yield (
        request.created_at,
        _because(asked + (request.requested_by and f" for {request.requested_by}"), request.reason),
    )
    decisions = chunk.decisions[request.id]
    logged_steps = [note.facts_as(ApprovalStep) for note in chunk.approval_steps[request.id]]
    places = {(each.actor, each.revision): f" in {each.via.title()}" for each in logged_steps if each.via}
    for each in decisions:
        vote = f"{'Approved' if each.approve else 'Denied'} by {each.member.actor}"
        vote += places.get((each.member.actor, each.revision), "")
        version = f" (after edit {each.revision})" if each.revision else " (as asked)"
        yield each.at, _because(vote + (version if request.revision else ""), each.reason)
    voters = {each.member.actor for each in decisions}
    for note in chunk.approval_steps[request.id]:
        logged = note.facts_as(ApprovalStep)
        step, actor = logged.step, logged.actor
        if step != "requested" and not (step in ("voted", "approved", "denied") and actor in voters):
            what = "Reported as " + step if step in ("succeeded", "failed") else in_words(step)
            yield note.at, _because(f"{what} by {actor}", logged.reason)


def _because(what: str, reason: str | None) -> str:
    # Quoted as JSON, so that a line break in a reason cannot pass for another step.
    return f"{what}: {exact_json.line(reason)}" if reason else what
