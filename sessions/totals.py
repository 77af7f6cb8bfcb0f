"""Add a session's tasks up into the figures that its row shows."""

from decimal import Decimal
from typing import Any

from django.db.models import Count, Min, Q, Sum

from sessions.checks.verdicts import worst
from sessions.costs.book import PriceBook
from sessions.costs.pricing import charge_tasks
from sessions.formats.facts import Usage
from sessions.formats.lenient import label, mapping
from sessions.formats.times import to_datetime
from sessions.tree.models import Session, Task, Verdict, usage_in

COSTS = ("container_minutes", "token_cost", "container_cost", "tool_cost", "total_cost", "high_cost")
REMAINDER = "remainder"
"""The key of the task, with no turns, that is charged for tokens which only the session's own count reports."""


def total_up(session: Session, book: PriceBook) -> None:
    """Also saves the session."""
    groups: list[Any] = list(
        session.tasks.filter(turn_count__gt=0)
        .values("verdict")
        .annotate(
            **{f"all_{name}": Sum(name) for name in (*COSTS, *Usage._fields, "seconds")},
            count=Count("pk"),
            uncounted=Count("pk", filter=Q(usage_complete=False)),
            incomplete=Count("pk", filter=Q(cost_complete=False)),
            first=Min("dated_at"),
        )
    )

    def total(name: str) -> int:
        return sum(group[name] or 0 for group in groups)

    for name in COSTS:
        setattr(session, name, (int if name == "container_minutes" else Decimal)(total(f"all_{name}")))
    counted = any(group["all_input_tokens"] is not None for group in groups)
    session.usage = Usage(*(int(total(f"all_{name}")) for name in Usage._fields)) if counted else None
    session.task_count, session.active_seconds = total("count"), total("all_seconds")
    session.cost_complete = bool(groups) and not total("incomplete")
    failed_before_any_turn = not groups and session.status == "failed"
    session.verdict = Verdict.FAILED if failed_before_any_turn else worst({group["verdict"] for group in groups})
    created_at, first_task = session.state.get("created_at"), min((group["first"] for group in groups), default=None)
    first_known = first_task or to_datetime(session.state.get("first_seen"))
    session.started_at = to_datetime(created_at) if created_at else first_known
    titles = session.tasks.exclude(title="").order_by("dated_at", "key").values_list("title", flat=True)
    session.title = (titles.first() or "") if groups else ""
    _charge_remainder(session, book, counts_missing=not groups or bool(total("uncounted")))
    session.packed_state = session.state.pack()
    session.save()


def _charge_remainder(session: Session, book: PriceBook, *, counts_missing: bool) -> None:
    """Turns' counts are revised sooner than the session's, so the session's is used only where theirs are missing."""
    reported = usage_in(session.state, "usage")
    if reported is None:
        return
    session.tasks.filter(key=REMAINDER, turn_count=0).delete()
    remainder = reported.less(session.usage or Usage())
    if not counts_missing or not remainder.total_tokens:
        return
    tier = label(mapping(session.state.get("agent")).get("service_tier"))
    task = Task(session=session, project_id=session.project_id, key=REMAINDER, dated_at=session.started_at)
    task.model, task.tier, task.usage, task.usage_complete = session.model, tier, remainder, True
    charge_tasks(session, [task], book)
    session.usage = remainder.plus(session.usage or Usage())
    for name in COSTS:
        setattr(session, name, getattr(session, name) + getattr(task, name))
