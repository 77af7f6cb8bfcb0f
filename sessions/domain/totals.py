"""Add a session's tasks up into the figures that its row shows."""

from sessions.domain.facts import Usage
from sessions.domain.lenient import label, mapping
from sessions.domain.pricing import charge_tasks
from sessions.domain.tasks import first_task
from sessions.domain.times import to_datetime
from sessions.domain.verdicts import worst
from sessions.infrastructure import sql
from sessions.projections import rows
from sessions.projections.costs.book import PriceBook
from sessions.projections.models import Session, Task, Verdict, usage_in
from sessions.projections.money import dollars

COSTS = ("container_minutes", "token_cost", "container_cost", "tool_cost", "total_cost", "high_cost")
REMAINDER = "remainder"
"""The key of the task, with no turns, that is charged for tokens which only the session's own count reports."""

_SUMMED = {
    "verdict": "verdict",
    **{name: f"SUM({name})" for name in (*COSTS, *Usage._fields, "seconds")},
    "count": "COUNT(*)",
    "uncounted": "COUNT(*) FILTER (WHERE NOT usage_complete)",
    "incomplete": "COUNT(*) FILTER (WHERE NOT cost_complete)",
}
_SUMS = f"""SELECT {", ".join(_SUMMED.values())} FROM {Task._meta.db_table}
            WHERE session_id = %s AND turn_count > 0 GROUP BY verdict"""


def total_up(session: Session, book: PriceBook, *, retitled: bool = True) -> None:
    """Also saves the session. `retitled` is false if nothing but costs can have changed."""
    groups = [dict(zip(_SUMMED, row, strict=True)) for row in sql.fetch(_SUMS, session.pk)]

    def total(name: str) -> int:
        return int(sum(group[name] or 0 for group in groups))

    for name in COSTS:
        setattr(session, name, total(name) if name == "container_minutes" else dollars(total(name)))
    counted = any(group["input_tokens"] is not None for group in groups)
    session.usage = Usage(*(total(name) for name in Usage._fields)) if counted else None
    session.task_count, session.active_seconds = total("count"), total("seconds")
    session.cost_complete = bool(groups) and not total("incomplete")
    failed_before_any_turn = not groups and session.status == "failed"
    session.verdict = Verdict.FAILED if failed_before_any_turn else worst({group["verdict"] for group in groups})
    if retitled or not groups:
        _date_and_title(session)
    _charge_remainder(session, book, counts_missing=not groups or bool(total("uncounted")))
    rows.save(Session, [session])


def _date_and_title(session: Session) -> None:
    first = first_task(session)
    first_at = first.dated_at if first else to_datetime(session.state.get("first_seen"))
    unnamed = first and first.title in ("", Task.COMPACTION)
    titled = first_task(session, titled=True) if unnamed and session.task_count > 1 else first
    session.title = titled.title if titled else ""
    created_at = session.state.get("created_at")
    session.started_at = to_datetime(created_at) if created_at else first_at


def _charge_remainder(session: Session, book: PriceBook, *, counts_missing: bool) -> None:
    """Turns' counts are revised sooner than the session's, so the session's is used only where theirs are missing."""
    reported = usage_in(session.state, "usage")
    if reported is None:
        return
    if session.state.values.pop("has_remainder", False):
        session.tasks.filter(key=REMAINDER, turn_count=0).delete()
    remainder = reported.less(session.usage or Usage())
    if not counts_missing or not remainder.total_tokens:
        return
    tier = label(mapping(session.state.get("agent")).get("service_tier"))
    task = Task(session=session, project_id=session.project_id, key=REMAINDER, dated_at=session.started_at)
    task.model, task.tier, task.usage, task.usage_complete = session.model, tier, remainder, True
    charge_tasks(session, [task], book)
    session.state.values["has_remainder"] = True
    session.usage = remainder.plus(session.usage or Usage())
    for name in COSTS:
        setattr(session, name, getattr(session, name) + getattr(task, name))
