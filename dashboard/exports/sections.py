"""The sections of a report, described once for both HTML and PDF. Every cell is plain text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from approvals.core.limits import usage_in_words
from approvals.core.reviewers import Quorum
from approvals.core.unapproved_calls import UNAPPROVED
from approvals.models import ApprovalRequest
from dashboard.costs.amounts import as_price
from dashboard.exports import administration
from dashboard.exports.chunks import Chunk
from dashboard.exports.controls import control_periods
from dashboard.exports.histories import arguments_in_full, history
from dashboard.exports.selection import Selection
from dashboard.exports.statements import statement_rows
from dashboard.exports.totals import Totals
from dashboard.exports.wording import dollars, estimate, in_words, lines, timestamp
from sessions.domain import exact_json
from sessions.domain.findings.kinds import kind_of
from sessions.domain.prices import Meter
from sessions.domain.rows import Erasure
from sessions.projections.findings.models import Finding
from sessions.web.display import cost, priced_thing

Row = tuple[str, ...]


class Column(NamedTuple):
    heading: str
    percent: int
    figure: bool = False


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    about: str
    columns: tuple[Column, ...]
    of_chunk: Callable[[Chunk], Iterator[Row]] | None = None
    of_whole: Callable[[Selection, Totals], Iterator[Row]] | None = None


def _tasks(chunk: Chunk) -> Iterator[Row]:
    for task in chunk.tasks:
        yield (
            timestamp(task.dated_at, chunk.selection.zone),
            lines(task.session.key, task.key),
            "(erased)" if task.erased else task.display_title,
            lines(task.session.agent, task.model),
            lines(task.get_verdict_display(), *(reason.get("message") for reason in task.reasons)),
            estimate(task),
        )


def _approvals(chunk: Chunk) -> Iterator[Row]:
    for request in chunk.requests:
        yield (
            lines(request.id, request.session_id, request.call_id),
            lines(request.tool, "(arguments erased)" if request.is_erased else arguments_in_full(request, chunk)),
            _terms(request),
            lines(_on_behalf_of(request, chunk), history(request, chunk)),
            in_words(request.status),
        )


def _on_behalf_of(request: ApprovalRequest, chunk: Chunk) -> str:
    # Quoted as JSON, so that a line break in a name cannot pass for a step.
    named = [
        f"{exact_json.line(name)}, who is {person.actor if person else 'not known'}"
        for name, person in chunk.requesters[request.id]
    ]
    return f"On behalf of {', and '.join(named)}" if named else ""


def _terms(request: ApprovalRequest) -> str:
    return lines(
        request.rule or "No rule matched",
        f"Policy version {request.policy.number}" if request.policy else "No policy",
        f"Approvals needed: {request.approvals_needed}",
        f"From: {', '.join(request.reviewers)}" if request.reviewers else "",
        *(f"Also {each['rule']}: {Quorum(each['approvals'], each['reviewers'])}" for each in request.further_rules),
        "Needs a known requester" if request.requester_rule else "",
        *map(_limit, request.limits),
    )


def _limit(limit: dict[str, Any]) -> str:
    whose = f" for {limit['key']}" if limit["key"] else ""
    return f"Limit {limit['rule']}{whose}: {usage_in_words(limit)}"


def _finding(finding: Finding, chunk: Chunk) -> Row:
    zone, seen = chunk.selection.zone, finding.acknowledged_at
    step = chunk.flagged_steps.get((finding.session_id, finding.item_key))
    fix = kind_of(finding.rule).fix.replace("`", "")
    wasted = f"Estimated cost: {cost(finding)}" if finding.kind.has_cost else ""
    answer = lines(f"By {finding.acknowledged_by}", timestamp(seen, zone), finding.note) if seen else ""
    if risk := finding.accepted:
        answer = lines(answer, f"Risk accepted by {risk.accepted_by} until {risk.until}", risk.reason)
    return (
        timestamp(finding.at, zone),
        lines(finding.session.key, finding.item_key),
        lines(in_words(finding.rule), finding.severity.capitalize()),
        lines(finding.message, finding.evidence, wasted, step and f"The step: {step}", fix and f"To fix it: {fix}"),
        answer or "No",
    )


def _unapproved(chunk: Chunk) -> Iterator[Row]:
    return (_finding(each, chunk) for each in chunk.findings if each.rule == UNAPPROVED)


def _other_findings(chunk: Chunk) -> Iterator[Row]:
    return (_finding(each, chunk) for each in chunk.findings if each.rule != UNAPPROVED)


def _notes(chunk: Chunk) -> Iterator[Row]:
    for each in chunk.comments:
        where = lines(chunk.sessions[each.session_id].key, each.item_key)
        step = chunk.title_of(each.item) if each.item else ""
        yield timestamp(each.at, chunk.selection.zone), where, step, each.by, each.text


def _accepted_risks(selection: Selection, _: Totals) -> Iterator[Row]:
    for entry, action, end, withdrawn_by in administration.accepted_risks(selection):
        start, until = timestamp(entry.observed_at, selection.zone), timestamp(end, selection.zone)
        yield (
            in_words(action["rule"]),
            action["agent"] or "Not named",
            lines(start, f"By {entry.origin.actor}"),
            lines(until, withdrawn_by and f"Withdrawn by {withdrawn_by}"),
            action["reason"],
        )


def _costs(_: Selection, totals: Totals) -> Iterator[Row]:
    for (subject, meter, rate, percent_off), charged in sorted(totals.charged.items(), key=lambda pair: pair[0][:2]):
        what, quantity = (priced_thing(subject), Meter.label_of(meter)), f"{charged.quantity:,}"
        if meter == Meter.REPORTED:
            yield *what, "", "", "A third party's fee", dollars(charged.amount)
        elif rate is None:
            yield *what, quantity, "no price", "", "unknown"
        else:
            price = as_price(rate.usd) + (f" per {rate.per:,}" if rate.per > 1 else "")
            price += f", less {percent_off}%" if percent_off else ""
            since = f"from {rate.starts_on}" if rate.is_dated else "with no start date"
            basis = f"{rate.source}, {since}" + (f", {rate.tier} tier" if rate.tier not in ("", "default") else "")
            yield *what, quantity, price, basis, dollars(charged.amount)


def _access(selection: Selection, _: Totals) -> Iterator[Row]:
    for each in administration.access_periods(selection):
        until = timestamp(each.end, selection.zone) or "Still held"
        yield each.holder, each.held, timestamp(each.start, selection.zone), until, each.given_by


def _controls(selection: Selection, _: Totals) -> Iterator[Row]:
    for each in control_periods(selection):
        start = lines(timestamp(each.start, selection.zone), f"By {each.set_by}")
        until = lines(timestamp(each.end, selection.zone), f"By {each.ended_by}") if each.end else "Still in force"
        yield each.control, each.setting, start, until


def _policies(selection: Selection, _: Totals) -> Iterator[Row]:
    for entry, action, end in administration.policies(selection):
        start, until = timestamp(entry.observed_at, selection.zone), timestamp(end, selection.zone) or "Still in force"
        source = action["source"].replace("\r\n", "\n").strip()
        yield str(action["version"]), start, until, administration.authors(entry, action), source


def _changes(selection: Selection, _: Totals) -> Iterator[Row]:
    for entry, action in administration.changes(selection):
        details = (f"{name}: {exact_json.line(value)}" for name, value in administration.details_of(action).items())
        yield timestamp(entry.observed_at, selection.zone), entry.origin.actor, action["type"], ", ".join(details)


def _gaps(chunk: Chunk) -> Iterator[Row]:
    zone = chunk.selection.zone
    for pk, found in chunk.completeness.items():
        session = chunk.sessions[pk]
        for gap in found.gaps:
            dropped = f"Records dropped: {gap.dropped:,}" if gap.dropped else ""
            why = lines(gap.reason or "No reason was given.", dropped)
            yield session.key, timestamp(gap.start, zone) or "unknown", timestamp(gap.end, zone) or "unknown", why
        if found.lost_in_words:
            yield session.key, "", "", f"It left OpenAI before Watchbill had {', '.join(found.lost_in_words)}."
        if found.awaiting:
            yield session.key, "", "", f"Watchbill is still awaiting {', '.join(found.awaiting_in_words)}."
        if found.watch and found.watch.problem:
            yield session.key, "", "", f"Not everything could be read. {found.watch.problem}"
        if session.merge_fault:
            yield session.key, "", "", "Some of its records are in the log but could not be read into this report."


def _erasures(chunk: Chunk) -> Iterator[Row]:
    for session in chunk.erased:
        erasure = session.row.erasure or Erasure("", "")
        yield session.key, timestamp(session.erased_at, chunk.selection.zone), erasure.by, erasure.reason


def _columns(*columns: tuple[str, int] | tuple[str, int, bool]) -> tuple[Column, ...]:
    return tuple(Column(*each) for each in columns)


_FINDING_COLUMNS = _columns(
    ("When", 15), ("Session and step", 20), ("Finding", 13), ("What was found", 34), ("Acknowledged", 18)
)
SECTIONS = (
    Section(
        "tasks",
        "Tasks and verdicts",
        "A task is one request to an agent, with all the work that it caused. A verdict says how it ended, and not "
        "whether its answer was right.",
        _columns(
            ("Started", 15), ("Session and task", 20), ("Asked", 24), ("Agent", 11), ("Verdict", 20), ("Cost", 10, True)
        ),
        of_chunk=_tasks,
    ),
    Section(
        "approvals",
        "Approvals",
        "Every request that was opened in the period, with its outcome when this report was made.",
        _columns(
            ("Request, session and call", 18), ("Tool and arguments", 29), ("Rule", 13), ("History", 32), ("Outcome", 8)
        ),
        of_chunk=_approvals,
    ),
    Section(
        "unapproved_actions",
        "Actions that ran unapproved",
        "Captured calls that the policy forbids or holds for review, and that no approval covers. With no policy, "
        "nothing is listed here.",
        _FINDING_COLUMNS,
        of_chunk=_unapproved,
    ),
    Section(
        "other_findings",
        "Other findings",
        "All those of the sessions in this report, whenever they were raised.",
        _FINDING_COLUMNS,
        of_chunk=_other_findings,
    ),
    Section(
        "accepted_risks",
        "Accepted risks",
        "Each acceptance that was in force at any time in the period. It covers one rule's findings for one agent.",
        _columns(("Finding", 17), ("Agent", 15), ("From", 18), ("Until", 18), ("Reason", 32)),
        of_whole=_accepted_risks,
    ),
    Section(
        "cost_lines",
        "Costs and their basis",
        "An estimate in US dollars, and not a bill: each quantity × the rate in force on its task's day. Usage that "
        "was never reported is in no line.",
        _columns(
            ("For", 18), ("Meter", 16), ("Quantity", 10, True), ("Rate", 15, True), ("Basis", 30), ("Amount", 11, True)
        ),
        of_whole=_costs,
    ),
    Section(
        "statements",
        "Monthly statements",
        "The whole project's statement for each month of the period that is closed or carries adjustments. A closed "
        "one never changes, so it can differ from the costs above, which are dated by their tasks.",
        _columns(("Month", 8), ("Line", 18), ("When", 18), ("Details", 42), ("Amount", 14, True)),
        of_whole=statement_rows,
    ),
    Section(
        "roles_and_keys",
        "Roles and keys",
        "Who held each role, reviewer group, other name and API key of the project at any time in the period.",
        _columns(("Holder", 26), ("Held", 26), ("From", 16), ("Until", 16), ("Given by", 16)),
        of_whole=_access,
    ),
    Section(
        "controls",
        "Controls in force",
        "When the project needed two admins or a second factor, and where requests could be decided in Slack. A "
        "control that is not listed was off for the whole period. The others are set by the policies below.",
        _columns(("Control", 26), ("Setting", 26), ("From", 24), ("Until", 24)),
        of_whole=_controls,
    ),
    Section(
        "policies",
        "Policies in force",
        "Each version of the approval policy that applied at any time in the period.",
        _columns(("Version", 6), ("From", 16), ("Until", 16), ("Saved by", 14), ("Rules", 48)),
        of_whole=_policies,
    ),
    Section(
        "changes",
        "Changes to access, policy and settings",
        "The project's administration log for the period, without sign-ins, verifications, bills and reports.",
        _columns(("When", 16), ("By", 18), ("Change", 18), ("Details", 48)),
        of_whole=_changes,
    ),
    Section(
        "capture_gaps",
        "Capture gaps",
        "What Watchbill knows that it lacks, for the sessions in this report. A session that never reached it leaves "
        "no gap.",
        _columns(("Session", 22), ("From", 16), ("Until", 16), ("What is missing", 46)),
        of_chunk=_gaps,
    ),
    Section(
        "erasures",
        "Erasures",
        "Sessions in this report whose content has been erased. Their amounts, and who decided what, remain.",
        _columns(("Session", 22), ("Erased", 16), ("By", 16), ("Reason", 46)),
        of_chunk=_erasures,
    ),
    Section(
        "step_notes",
        "Notes on steps",
        "What people wrote on the steps of the sessions in this report, whenever they wrote it.",
        _columns(("When", 15), ("Session and step", 20), ("The step", 20), ("By", 12), ("Note", 33)),
        of_chunk=_notes,
    ),
)
