"""Add a session's tasks up into the figures that its row shows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sessions.domain.facts import ENDED
from sessions.domain.money import dollars, to_units
from sessions.domain.prices import PriceBook
from sessions.domain.pricing import Bill
from sessions.domain.rows import COMPACTION, REMAINDER, Task, Verdict
from sessions.domain.state import WITH_TURNS, Query, State
from sessions.domain.times import to_datetime
from sessions.domain.usage import Usage
from sessions.domain.verdicts import worst

AMOUNTS = ("token_cost", "container_cost", "tool_cost", "total_cost", "high_cost")
_COUNTS = (*Usage._fields, "container_minutes", "seconds")


def total_up(state: State, book: PriceBook) -> None:
    """The session keeps its sums, so only the tasks that were fetched need adding again."""
    session, sums = state.session, Counter[str](state.saved_session["task_sums"])
    for fields in state.tasks.saved.values():
        sums.subtract(_terms(fields))
    for task in state.tasks.held.values():
        sums.update(_terms(vars(task)))
    session.task_sums = {name: total for name, total in sums.items() if total}
    for name in AMOUNTS:
        setattr(session, name, dollars(sums[name]))
    session.usage = Usage(*(sums[name] for name in Usage._fields)) if sums["counted"] else None
    session.container_minutes, session.active_seconds = sums["container_minutes"], sums["seconds"]
    session.task_count, session.cost_complete = sums["tasks"], bool(sums["tasks"]) and not sums["incomplete"]
    failed_before_any_turn = not sums["tasks"] and session.status == "failed"
    session.verdict = Verdict.FAILED if failed_before_any_turn else worst({each for each in Verdict if sums[each]})
    _charge_remainder(state, book, counts_missing=not sums["tasks"] or bool(sums["uncounted"]))


def _terms(task: Mapping[str, Any]) -> dict[str, int]:
    if not task["turn_count"]:
        return {}
    return {
        **{name: to_units(task[name]) for name in AMOUNTS},
        **{name: task[name] or 0 for name in _COUNTS},
        "tasks": 1,
        str(task["verdict"]): 1,
        "counted": int(task["input_tokens"] is not None),
        "uncounted": int(not task["usage_complete"]),
        "incomplete": int(not task["cost_complete"]),
    }


def date_and_title(state: State) -> None:
    session, first = state.session, state.tasks.first(WITH_TURNS)
    first_at = first.dated_at if first else to_datetime(session.first_seen or 0)
    session.started_at = to_datetime(session.facts.created_at) if session.facts.created_at else first_at
    titled = first
    if first and first.title in ("", COMPACTION):
        titled = state.tasks.first(Query(excluding={"turn_count": [0], "title": ["", COMPACTION]}))
        if not titled and state.tasks.first(WITH_TURNS, last=True) is first:
            titled = first
    session.title = titled.title if titled else ""


def follow_last_task(state: State) -> None:
    """Where no record gives a session a status of its own, it has that of its last task."""
    if last := state.tasks.first(Query(excluding={"status": [""]}), last=True):
        session, statuses = state.session, dict.fromkeys(ENDED, "idle") | {"waiting": "requires_action"}
        session.status = statuses.get(last.status, "in_progress")
        session.facts = replace(session.facts, status=session.status)


def _charge_remainder(state: State, book: PriceBook, *, counts_missing: bool) -> None:
    """Turns' counts are revised sooner than the session's, so the session's is used only where theirs are missing."""
    session = state.session
    earlier = state.tasks.with_keys([REMAINDER] if session.has_remainder else []).get(REMAINDER)
    if earlier and not earlier.turn_count:
        state.tasks.remove(earlier)
    remainder = (session.facts.usage or Usage()).less(session.usage or Usage())
    session.has_remainder = counts_missing and bool(remainder.total_tokens)
    if not session.has_remainder:
        return
    task = Task(key=REMAINDER, dated_at=session.started_at, model=session.model, tier=session.agent_facts.tier)
    task.usage, task.usage_complete = remainder, True
    Bill(session, state.tasks.add(task), book)
    session.usage = remainder.plus(session.usage or Usage())
    for name in AMOUNTS:
        setattr(session, name, getattr(session, name) + getattr(task, name))
