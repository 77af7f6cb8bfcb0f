"""A request as Slack's blocks. Whatever an agent or a person wrote goes in rich text, which Slack does not parse."""

from collections.abc import Iterator
from datetime import UTC, datetime

from approvals.core.limits import usage_in_words
from approvals.core.requesters import Directory
from approvals.core.restoring import recent_blind_restore
from approvals.core.reviewers import needs_in_words, standing_votes
from approvals.models import ApprovalRequest, Status
from approvals.slack.eligibility import NOT_IN_SLACK, is_for_slack, objection_to_offering_approve
from approvals.slack.legibility import MAX_TOOL_CHARACTERS, as_text, show_call
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label
from sessions.outbox.alerts import public_address, without_markup

APPROVE, DENY, OPEN, REASON = "approve", "deny", "open", "reason"
MAX_REASON_CHARACTERS = 3000
MAX_LIMITS = 5
_HEADINGS = {
    Status.PENDING: "Approval needed",
    Status.APPROVED: "Approved",
    Status.CLAIMED: "Approved and released",
    Status.SUCCEEDED: "Approved, and it succeeded",
    Status.FAILED: "Approved, but it failed",
    Status.OUTCOME_UNKNOWN: "Released, and its outcome is unknown",
    Status.DENIED: "Denied",
    Status.EXPIRED: "Expired",
    Status.WITHDRAWN: "Withdrawn",
}


def announcement(request: ApprovalRequest) -> Json:
    """Build what is posted first, and what a notification says. It has no arguments and nothing to vote with."""
    return _message(request, [_heading(request)])


def message(request: ApprovalRequest) -> Json:
    if not is_for_slack(request):
        why = NOT_IN_SLACK if request.status == Status.PENDING else request.refusal
        return _message(request, [_heading(request), *_lines(("", why))])
    shown = show_call(request.tool, request.arguments)
    parts = [_heading(request)]
    if shown.arguments:
        parts.append({"type": "rich_text_preformatted", "elements": [_text(shown.arguments)]})
    parts += _lines(*_facts(request))
    if request.status != Status.PENDING:
        return _message(request, parts)
    objection = objection_to_offering_approve(request)
    parts += [_expiry(request.expires_at), *_lines(("Note", objection))]
    return _message(request, parts, *([] if objection else [_approve(request)]), _vote(request, DENY, "danger"))


def erased_message(request: ApprovalRequest) -> Json:
    text = "This request was erased with its session."
    return {"text": text, "blocks": [_rich_text(_lines(("", text))), _buttons(request)]}


def notice(text: str) -> Json:
    """Build a message for one person, about their click."""
    return {"text": without_markup(text, 500), "blocks": [_rich_text(_lines(("", text)))]}


def denial_form(click: str) -> Json:
    """Build the form that asks for a reason. `click` comes back with the reason."""
    field = {"type": "plain_text_input", "action_id": REASON, "multiline": True, "max_length": MAX_REASON_CHARACTERS}
    hint = _plain("The agent is told this, and the channel sees it.")
    return {
        "type": "modal",
        "callback_id": DENY,
        "private_metadata": click,
        "title": _plain("Deny this call"),
        "submit": _plain("Deny"),
        "close": _plain("Cancel"),
        "blocks": [{"type": "input", "block_id": REASON, "label": _plain("Reason"), "hint": hint, "element": field}],
    }


def _facts(request: ApprovalRequest) -> Iterator[tuple[str, str]]:
    pending = request.status == Status.PENDING
    if request.revision:
        editors = dict.fromkeys(str(edit.member) for edit in request.edits.select_related("member__user"))
        yield "Edited", f"This is revision {request.revision}, after edits by {', '.join(editors)}."
    yield "Agent", request.agent
    if pending:
        named = Directory(request.project).identify(request)
        names = (str(each.person or f"{each.name} (not a person of this project)") for each in named)
        yield "On behalf of", ", ".join(names) or "Unknown"
    yield "Reason given", request.reason
    yield "Rule", ", and ".join(request.rule_names)
    if pending:
        passed_first = sorted(request.limits, key=lambda each: not each["exceeded"])
        yield from (("Limit", _usage(each)) for each in passed_first[:MAX_LIMITS])
        yield "Needs", needs_in_words(request)
        yield "Escalated to", ", ".join(request.escalate_to if request.escalated else ())
    yield "Approved by", ", ".join(str(vote.member) for vote in (standing_votes(request) if pending else request.votes))
    yield "Denied by", ", ".join(str(vote.member) for vote in request.decisions.filter(approve=False))
    yield "Outcome", request.refusal
    if pending and recent_blind_restore(request.project):
        yield "Warning", "Watchbill was restored from a backup. Check that this call has not run already."


def _usage(limit: Json) -> str:
    whose = f" for {label(limit['key'], 60)}" if limit["key"] else ""
    return f"{limit['rule']}: {usage_in_words(limit, whose)}."


def _message(request: ApprovalRequest, parts: list[Json], *votes: Json) -> Json:
    text = without_markup(f"{_HEADINGS[Status(request.status)]}: {as_text(request.tool)}", 200)
    return {"text": text, "blocks": [_rich_text(parts), _buttons(request, *votes)]}


def _heading(request: ApprovalRequest) -> Json:
    tool = as_text(label(request.tool, MAX_TOOL_CHARACTERS)) or "a tool with no name"
    return _section(_text(f"{_HEADINGS[Status(request.status)]}: ", bold=True), _text(tool, bold=True, code=True))


def _lines(*facts: tuple[str, str]) -> list[Json]:
    """Build a line for each named fact that has a value.

    Each is kept to one line, so that it cannot pass for the next.
    """
    return [
        _section(*([_text(f"{name}: ", bold=True)] if name else []), _text(line))
        for name, value in facts
        if (line := as_text(label(value, 300)))
    ]


def _expiry(at: datetime) -> Json:
    date = {"type": "date", "timestamp": int(at.timestamp()), "format": "{date_short_pretty} at {time}"}
    return _section(_text("Expires: ", bold=True), date | {"fallback": f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"})


def _approve(request: ApprovalRequest) -> Json:
    button = _vote(request, APPROVE, "primary")
    if request.revision:  # An edit changes the message in place, perhaps while someone is reaching for the button.
        button["confirm"] = {
            "title": _plain("The arguments were edited"),
            "text": _plain(f"This approves revision {request.revision}. Have you read it?"),
            "confirm": _plain("Approve"),
            "deny": _plain("Go back"),
        }
    return button


def _vote(request: ApprovalRequest, action: str, style: str) -> Json:
    value = f"{request.id} {request.revision}"
    return {"type": "button", "action_id": action, "text": _plain(action.title()), "style": style, "value": value}


def _buttons(request: ApprovalRequest, *votes: Json) -> Json:
    """Build the row of buttons. The link is a button, which Slack does not unfurl."""
    url = public_address() + request.get_absolute_url()
    link = {"type": "button", "action_id": OPEN, "text": _plain("Open in Watchbill"), "url": url}
    return {"type": "actions", "elements": [*votes, link]}


def _rich_text(parts: list[Json]) -> Json:
    return {"type": "rich_text", "elements": parts}


def _section(*elements: Json) -> Json:
    return {"type": "rich_text_section", "elements": list(elements)}


def _text(text: str, **style: bool) -> Json:
    return {"type": "text", "text": text} | ({"style": style} if style else {})


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text}
