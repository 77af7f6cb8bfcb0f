"""Which sweeps have work. Asking in plain SQL costs an idle server far less than running them all.

A sign may be raised when there is no work. Each sweep also runs in its turn, whatever the signs say.
"""

from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from approvals.core.notifying import ANSWER
from approvals.models import ApprovalRequest, PolicyVersion, Status
from dashboard.costs.budgets.models import BudgetCheck
from dashboard.exports.models import Report
from sessions.connectors.models import Connection, Watch
from sessions.infrastructure import sql
from sessions.ingest.uploads.models import Upload
from sessions.log.models import Stream
from sessions.outbox.models import Message
from sessions.outbox.sending import KINDS
from sessions.projections.costs.models import MeteringDue, RepricingDue

# A sender waits for a message that is due this soon.
_NEARLY_DUE = timedelta(seconds=2)
_REQUESTS, _MESSAGES = ApprovalRequest._meta.db_table, Message._meta.db_table
_GONE = f"""SELECT 1 FROM {Watch._meta.db_table} WHERE project_id = request.project_id
            AND session_id IN (request.session_id, request.listed_in) AND gone_at IS NOT NULL"""
_URGENT_SIGNS = (  # A sweep, and rows that call for it. Each %s is the time.
    ("approvals.tasks.expire_requests", f"{_REQUESTS} WHERE deadline <= %s"),
    ("approvals.tasks.expire_requests", f"{_REQUESTS} WHERE escalates_at <= %s AND status = '{Status.PENDING}'"),
    ("approvals.tasks.expire_requests", f"{_REQUESTS} request WHERE deadline > %s AND listed AND EXISTS ({_GONE})"),
    ("approvals.tasks.expire_requests", f"{_MESSAGES} WHERE kind = '{ANSWER}' AND status = '{Message.Status.FAILED}'"),
    ("dashboard.tasks.check_budgets", f"{BudgetCheck._meta.db_table} WHERE due"),
    ("sessions.tasks.meter_environments", MeteringDue._meta.db_table),
    ("sessions.tasks.project_sessions", f"{Stream._meta.db_table} WHERE unprojected_from IS NOT NULL"),
)
_LESS_URGENT_SIGNS = (
    ("approvals.tasks.check_history", f"{PolicyVersion._meta.db_table} WHERE checked_through IS NOT NULL"),
    ("dashboard.tasks.make_reports", f"{Report._meta.db_table} WHERE status IN ('queued', 'running')"),
    ("sessions.tasks.check_capture", f"{Connection._meta.db_table} WHERE upstream = ''"),
    ("sessions.tasks.import_uploads", f"{Upload._meta.db_table} WHERE status IN ('queued', 'running')"),
    ("sessions.tasks.reprice", RepricingDue._meta.db_table),
)


def urgent_sweeps_with_work() -> set[str]:
    kinds = sql.fetch(f"SELECT DISTINCT kind FROM {_MESSAGES} WHERE due_at <= %s", timezone.now() + _NEARLY_DUE)
    return _raised(_URGENT_SIGNS) | {KINDS[kind].task for (kind,) in kinds if kind in KINDS}


def other_sweeps_with_work() -> set[str]:
    return _raised(_LESS_URGENT_SIGNS)


def _raised(signs: Sequence[tuple[str, str]]) -> set[str]:
    # With EXISTS, PostgreSQL would expect an early match and read the whole table for one.
    statement = "SELECT " + ", ".join(f"(SELECT count(*) FROM {rows})" for _, rows in signs)
    [counts] = sql.fetch(statement, *[timezone.now()] * statement.count("%s"))
    return {task for (task, _), count in zip(signs, counts, strict=True) if count}
