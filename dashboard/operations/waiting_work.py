"""Which of the urgent sweeps have work. Asking in plain SQL costs an idle server far less than running them all.

A sign may be raised when there is no work. Each sweep also runs once a minute, whatever the signs say.
"""

from datetime import timedelta

from django.utils import timezone

from approvals.core.notifying import ANSWER
from approvals.models import ApprovalRequest, Status
from dashboard.costs.budgets.models import BudgetCheck
from sessions.connectors.models import Watch
from sessions.infrastructure import sql
from sessions.log.models import Stream
from sessions.outbox.models import Message
from sessions.outbox.sending import KINDS
from sessions.projections.costs.models import MeteringDue

# A sender waits for a message that is due this soon.
_NEARLY_DUE = timedelta(seconds=2)
_REQUESTS, _MESSAGES = ApprovalRequest._meta.db_table, Message._meta.db_table
_GONE = f"""SELECT 1 FROM {Watch._meta.db_table} WHERE project_id = request.project_id
            AND session_id IN (request.session_id, request.listed_in) AND gone_at IS NOT NULL"""
_SIGNS = (  # A sweep, and rows that call for it. Each %s is the time.
    ("approvals.tasks.expire_requests", f"{_REQUESTS} WHERE deadline <= %s"),
    ("approvals.tasks.expire_requests", f"{_REQUESTS} WHERE escalates_at <= %s AND status = '{Status.PENDING}'"),
    ("approvals.tasks.expire_requests", f"{_REQUESTS} request WHERE deadline > %s AND listed AND EXISTS ({_GONE})"),
    ("approvals.tasks.expire_requests", f"{_MESSAGES} WHERE kind = '{ANSWER}' AND status = '{Message.Status.FAILED}'"),
    ("dashboard.tasks.check_budgets", f"{BudgetCheck._meta.db_table} WHERE due"),
    ("sessions.tasks.meter_environments", MeteringDue._meta.db_table),
    ("sessions.tasks.project_sessions", f"{Stream._meta.db_table} WHERE unprojected_from IS NOT NULL"),
)
# With EXISTS, PostgreSQL would expect an early match and read the whole table for one.
_COUNTS = "SELECT " + ", ".join(f"(SELECT count(*) FROM {rows})" for _, rows in _SIGNS)


def sweeps_with_work() -> set[str]:
    now = timezone.now()
    [counts] = sql.fetch(_COUNTS, *[now] * _COUNTS.count("%s"))
    kinds = sql.fetch(f"SELECT DISTINCT kind FROM {_MESSAGES} WHERE due_at <= %s", now + _NEARLY_DUE)
    raised = {task for (task, _), count in zip(_SIGNS, counts, strict=True) if count}
    return raised | {KINDS[kind].task for (kind,) in kinds if kind in KINDS}
