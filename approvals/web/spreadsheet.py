"""The requests that a filter finds, as one CSV: who approved each, under which rule, and what happened."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from decimal import Decimal
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connection
from django.db.models import prefetch_related_objects
from django.http import StreamingHttpResponse
from django.utils.cache import add_never_cache_headers
from django.utils.http import content_disposition_header

from approvals.core.calls import sessions_of
from approvals.core.requesters import Directory, all_known
from approvals.core.unapproved_calls import ran_unapproved
from approvals.models import ApprovalRequest, Decision, Kind, Status
from approvals.policy.cached_conditions import arguments_read_by
from approvals.policy.excerpts import ABSENT, argument_named
from approvals.web.filters import NEWEST_FIRST, RequestFilter, verdicts
from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.infrastructure.spreadsheets import csv_in_pieces
from sessions.log.segments import log_administration
from sessions.outbox.alerts import public_address
from sessions.projections.models import Session

BATCH = 500
# A spreadsheet keeps fifteen digits of a number. Excel's cell has 32,767 places, and a character can take two.
MAX_DIGITS, MAX_CELL_CHARACTERS = 15, 16_000
_BEFORE_ARGUMENTS = ("approval_id", "asked_utc", "condition", "tool")
_AFTER_ARGUMENTS = (
    *("status", "what_happened", "rule", "policy_version", "approvals_needed", "approved_by", "approved_utc"),
    *("released_utc", "denied_by", "edited_by", "reviewers_reasons", "requested_by", "requester", "requester_known"),
    *("agent", "arguments", "arguments_before_edits", "output", "further_rules", "session_id", "call_id", "link"),
)
_HAPPENED: dict[str, str] = {
    Status.PENDING: "It is waiting for a decision.",
    Status.APPROVED: "It is approved, and has not been released yet.",
    Status.CLAIMED: "It was released, and has no result yet.",
    Status.SUCCEEDED: "It was released, and reported as succeeded.",
    Status.FAILED: "It was released, and reported as failed.",
    Status.OUTCOME_UNKNOWN: "It was released and no result came, so it may or may not have run.",
}


def as_csv(project: Project, chosen: RequestFilter, *, by: str) -> StreamingHttpResponse:
    """Stream every match, however long that takes, and mark each request that the condition could not judge."""
    found, names = _found(chosen), arguments_read_by(chosen.condition) if chosen.condition else []
    # Only the filters' names, because a condition can quote what an agent wrote.
    log_administration(project, "report.approvals_downloaded", by=by, rows=len(found), filters=list(chosen.applied))
    headings = (*_BEFORE_ARGUMENTS, *(f"args.{name}" for name in names), *_AFTER_ARGUMENTS)
    pieces = _one_at_a_time(csv_in_pieces(headings, _batches(project, found, names)))
    headers = {"Content-Disposition": content_disposition_header(True, "watchbill-approvals.csv")}
    response = StreamingHttpResponse(pieces, content_type="text/csv; charset=utf-8", headers=headers)
    add_never_cache_headers(response)
    return response


async def _one_at_a_time(pieces: Iterator[str]) -> AsyncIterator[str]:
    """Make an iterator async. Under ASGI, Django would read an ordinary iterator whole before sending any of it."""

    @sync_to_async
    def following() -> str | None:
        piece = next(pieces, None)
        if not connection.in_atomic_block:
            connection.close()  # Or a slow reader would keep it from the pool.
        return piece

    while (piece := await following()) is not None:
        yield piece


def _found(chosen: RequestFilter) -> dict[str, str]:
    """Return, by each request's id, how it met the condition."""
    requests = chosen.qs.order_by(*NEWEST_FIRST)
    if not chosen.condition:
        return dict.fromkeys(requests.values_list("pk", flat=True), "")
    wanted = {None: "could not be evaluated"} | ({} if chosen.only_unevaluated else {True: "matched"})
    return {each.pk: wanted[holds] for each, holds in verdicts(requests, chosen.condition) if holds in wanted}


def _batches(project: Project, found: dict[str, str], names: list[str]) -> Iterator[Iterator[list[object]]]:
    ids, directory = list(found), Directory(project)
    for start in range(0, len(ids), BATCH):
        batch = project.approval_requests.prefetch_related("policy").in_bulk(ids[start : start + BATCH])
        yield _rows(project, {batch[pk]: found[pk] for pk in ids[start : start + BATCH]}, names, directory)


def _rows(
    project: Project, batch: dict[ApprovalRequest, str], names: list[str], directory: Directory
) -> Iterator[list[object]]:
    sessions, unapproved = sessions_of(project, batch), ran_unapproved(project, batch)
    votes = defaultdict[tuple[str, int], list[Decision]](list)  # Prefetching these takes several times as long.
    for vote in Decision.objects.filter(request__in=batch).prefetch_related("member__user"):
        votes[vote.request_id, vote.revision].append(vote)
    prefetch_related_objects([request for request in batch if request.revision], "edits__member__user")
    for request, condition in batch.items():
        arguments = request.arguments
        cells = (
            *(request.pk, request.created_at, condition + " (erased)" * bool(condition and request.is_erased)),
            *(request.tool, *(_figure(argument_named(arguments, name)) for name in names)),
            *(request.status, _what_happened(request, request in unapproved)),
            *_decision(request, votes[request.pk, request.revision]),
            *_who_asked(request, directory, sessions),
            *_call(request),
        )
        yield list(map(_truncated, cells))


def _what_happened(request: ApprovalRequest, is_flagged: bool) -> str:
    outcome = _HAPPENED.get(request.status, request.refusal)
    if request.status == Status.SUCCEEDED and request.kind != Kind.FUNCTION:
        outcome = "OpenAI took the approval, which does not mean that the call succeeded."
    by_rule = "The policy allowed it, with no reviewer. " * bool(request.approved_at and not request.approvals_needed)
    return "The call ran unapproved, and its session has a finding. " * is_flagged + by_rule + outcome


def _decision(request: ApprovalRequest, votes: list[Decision]) -> tuple[object, ...]:
    return (
        *(request.rule, request.policy and request.policy.number, request.approvals_needed),
        ", ".join(str(vote.member) for vote in votes if vote.approve),
        *(request.approved_at, request.released_at),
        ", ".join(str(vote.member) for vote in votes if not vote.approve),
        ", ".join(str(edit.member) for edit in request.edits.all()) if request.revision else "",
        # Quoted as JSON, so that a line break in a reason cannot pass for another reviewer's.
        "\n".join(f"{vote.member}: {exact_json.pretty(vote.reason)}" for vote in votes if vote.reason),
    )


def _who_asked(request: ApprovalRequest, directory: Directory, sessions: Mapping[str, Session]) -> tuple[object, ...]:
    named = directory.identify(request, sessions)
    people = dict.fromkeys(str(each.person) for each in named if each.person)
    known = None if request.is_erased else all_known(named)
    return ", ".join(each.name for each in named), ", ".join(people), known, request.agent


def _call(request: ApprovalRequest) -> tuple[object, ...]:
    output = exact_json.loads(request.output_json)
    return (
        "(erased)" if request.is_erased else exact_json.line(request.arguments),
        exact_json.line(request.asked_arguments) if request.revision and not request.is_erased else None,
        output if output is None or isinstance(output, str) else exact_json.line(output),
        ", ".join(each["rule"] for each in request.further_rules),
        *(request.session_id, request.call_id, public_address() + request.get_absolute_url()),
    )


def _figure(value: Any) -> object:
    """Make an argument a cell.

    A number stays one, so that a column can be added up, unless a spreadsheet would round it.
    """
    if value is ABSENT:
        return None
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        number = Decimal(value)
        fits = len(number.as_tuple().digits) <= MAX_DIGITS and abs(number.adjusted()) < MAX_DIGITS
        return number if fits else "'" + exact_json.line(value)
    return value if isinstance(value, str) else exact_json.line(value)


def _truncated(cell: object) -> object:
    if isinstance(cell, str) and len(cell) > MAX_CELL_CHARACTERS:
        kept = cell[:MAX_CELL_CHARACTERS]
        return f"[The first {len(kept):,} of {len(cell):,} characters. The link has them all.] {kept}"
    return cell
