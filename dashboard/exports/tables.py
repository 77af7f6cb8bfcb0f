"""The tables of a CSV report. Times are UTC and amounts are US dollars. What is unknown is left empty."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from approvals.core.requesters import all_known
from dashboard.costs.amounts import known
from dashboard.costs.statements import spreadsheet
from dashboard.exports import administration
from dashboard.exports.chunks import Chunk
from dashboard.exports.controls import control_periods
from dashboard.exports.histories import earlier_arguments, history
from dashboard.exports.selection import Selection
from dashboard.exports.statements import statement_cells
from dashboard.exports.totals import Cost
from dashboard.exports.wording import lines
from sessions.domain import exact_json
from sessions.domain.findings.kinds import kind_of
from sessions.domain.prices import Meter

Cells = tuple[object, ...]


class Table(NamedTuple):
    name: str
    headings: str
    of_chunk: Callable[[Chunk], Iterator[Cells]] | None = None
    of_whole: Callable[[Selection], Iterator[Cells]] | None = None


def _sessions(chunk: Chunk) -> Iterator[Cells]:
    costs: defaultdict[int, Cost] = defaultdict(Cost)
    for task in chunk.tasks:
        costs[task.session_id].add(task)
    tasks = Counter(task.session_id for task in chunk.tasks)
    for pk, each in chunk.sessions.items():
        cost, capture = costs[pk], chunk.completeness[pk]
        yield (
            *(each.key, each.started_at, each.title, each.agent, each.model, each.environment_type),
            *(each.status, each.verdict, exact_json.line(chunk.metadata[pk])),
            *(tasks[pk], known(cost.total_cost, cost), cost.cost_complete),
            *(capture.source if capture.root_turns else None, len(capture.gaps), each.erased_at),
        )


def _tasks(chunk: Chunk) -> Iterator[Cells]:
    for each in chunk.tasks:
        costs = (each.token_cost, each.container_cost, each.tool_cost, each.total_cost, each.high_cost)
        yield (
            *(each.session.key, each.key, each.dated_at, each.dated_at.astimezone(chunk.selection.zone).date()),
            *(each.ended_at, each.title, each.model, each.verdict),
            lines(*(reason.get("message") for reason in each.reasons)),
            *(each.input_tokens, each.cached_tokens, each.output_tokens, each.reasoning_tokens, each.container_minutes),
            *(known(amount, each) for amount in costs),
            *(each.cost_complete, lines(*each.cost_notes)),
        )


def _calls(chunk: Chunk) -> Iterator[Cells]:
    for item in chunk.calls():
        call, turn, edit = item.call, item.turn, chunk.edits.of(item)
        outputs = (
            each.text
            for each in item.step.shown_blocks
            if each.style == "output" or each.heading in ("Output", "Error")
        )
        yield (
            *(item.session.key, turn and turn.task_key, turn and turn.subagent_key, item.key, item.call_id),
            *(item.happened_at, item.kind, item.tool, chunk.title_of(item)),
            None if call.arguments is None else exact_json.line(call.arguments),
            *(item.outcome, item.problem, item.seconds, lines(*outputs)),
            exact_json.line(edit.arguments) if edit and edit.released else None,
        )


def _approvals(chunk: Chunk) -> Iterator[Cells]:
    for each in chunk.requests:
        votes = [vote for vote in chunk.decisions[each.id] if vote.revision == each.revision]
        as_asked, named = dict(earlier_arguments(each, chunk)).get(0), chunk.requesters[each.id]
        yield (
            *(each.id, each.session_id, each.call_id, each.created_at, each.tool),
            *(None if value is None else exact_json.line(value) for value in (each.arguments, as_asked)),
            *(each.asker, each.requested_by, each.reason),
            *(each.rule, each.policy and each.policy.number, each.approvals_needed, each.status),
            ", ".join(vote.member.actor for vote in votes if vote.approve),
            each.approved_at,
            ", ".join(vote.member.actor for vote in votes if not vote.approve),
            ", ".join(chunk.editors[each.id]),
            history(each, chunk),
            exact_json.line(each.further_rules) if each.further_rules else None,
            exact_json.line(each.limits) if each.limits else None,
            ", ".join(dict.fromkeys(person.actor for _, person in named if person)),
            None if each.is_erased else all_known(named),
        )


def _charges(chunk: Chunk) -> Iterator[Cells]:
    for task, each in chunk.charges:
        rate = each.rate
        yield (
            *(task.session.key, task.key, task.dated_at, each.kind, each.subject, each.meter, each.quantity),
            *((rate.usd, rate.per, rate.tier, rate.source) if rate else [None] * 4),
            rate.starts_on if rate and rate.is_dated else None,
            each.amount if rate or each.meter == Meter.REPORTED else None,
            each.percent_off,
        )


def _findings(chunk: Chunk) -> Iterator[Cells]:
    for each in chunk.findings:
        yield (
            *(each.session.key, each.item_key, each.at, each.rule, each.severity, each.message),
            *(each.acknowledged_by, each.acknowledged_at, each.note, each.evidence, kind_of(each.rule).fix),
            *((risk.accepted_by, risk.until.isoformat(), risk.reason) if (risk := each.accepted) else ("", "", "")),
            each.total_cost if each.total_cost or each.cost_complete else None,
            each.cost_complete if each.kind.has_cost else None,
        )


def _notes(chunk: Chunk) -> Iterator[Cells]:
    for each in chunk.comments:
        step = each.item and chunk.title_of(each.item)
        yield chunk.sessions[each.session_id].key, each.item_key, step, each.at, each.by, each.text


def _access(selection: Selection) -> Iterator[Cells]:
    for each in administration.access_periods(selection):
        yield each.holder, each.held, each.start, each.end, each.given_by


def _controls(selection: Selection) -> Iterator[Cells]:
    for each in control_periods(selection):
        yield each.control, each.setting, each.start, each.set_by, each.end, each.ended_by


def _policies(selection: Selection) -> Iterator[Cells]:
    for entry, action, end in administration.policies(selection):
        yield action["version"], entry.observed_at, end, administration.authors(entry, action), action["source"]


def _changes(selection: Selection) -> Iterator[Cells]:
    for entry, action in administration.changes(selection):
        who = entry.origin.actor, ", ".join(action.get("approved_by", ()))
        yield entry.observed_at, *who, action["type"], exact_json.line(administration.details_of(action))


TABLES = (
    Table(
        "sessions",
        "session_id started_utc title agent model environment status verdict metadata tasks total_usd cost_complete "
        "capture gaps erased_utc",
        _sessions,
    ),
    Table(
        "tasks",
        "session_id task_id started_utc day ended_utc title model verdict reasons input_tokens cached_tokens "
        "output_tokens reasoning_tokens container_minutes tokens_usd container_usd tools_usd total_usd high_usd "
        "cost_complete cost_notes",
        _tasks,
    ),
    Table(
        "calls",
        "session_id task_id subagent_id item_id call_id at_utc kind tool title arguments outcome problem seconds "
        "output released_arguments",
        _calls,
    ),
    Table(
        "approvals",
        "approval_id session_id call_id asked_utc tool arguments arguments_before_edits asked_by requested_by reason "
        "rule policy_version approvals_needed status approved_by approved_utc denied_by edited_by history "
        "further_rules limits requester requester_known",
        _approvals,
    ),
    Table(
        "charges",
        "session_id task_id at_utc kind subject meter quantity rate_usd rate_per rate_tier rate_source rate_from "
        "amount_usd percent_off",
        _charges,
    ),
    Table(
        "findings",
        "session_id item_id at_utc rule severity message acknowledged_by acknowledged_utc note evidence fix "
        "risk_accepted_by risk_accepted_until risk_reason cost_usd cost_complete",
        _findings,
    ),
    Table("notes", "session_id item_id step at_utc by note", _notes),
    Table("statements", spreadsheet.HEADINGS, of_whole=statement_cells),
    Table("roles_and_keys", "holder held from_utc until_utc given_by", of_whole=_access),
    Table("controls", "control setting from_utc set_by until_utc ended_by", of_whole=_controls),
    Table("policies", "version from_utc until_utc saved_by rules", of_whole=_policies),
    Table("changes", "at_utc by approved_by change details", of_whole=_changes),
)
