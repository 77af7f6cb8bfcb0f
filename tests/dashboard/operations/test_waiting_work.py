from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.core.notifying import ANSWER
from approvals.models import ApprovalRequest
from dashboard.celery import SWEEPS
from dashboard.costs.budgets.models import BudgetCheck
from dashboard.exports.models import Report
from dashboard.operations.waiting_work import other_sweeps_with_work, urgent_sweeps_with_work
from sessions.connectors.models import Connection, Watch
from sessions.ingest.uploads.models import Upload
from sessions.outbox.sending import KINDS
from sessions.projections.costs.models import MeteringDue, RepricingDue
from tests.support.captures import session, store

EXPIRE = "approvals.tasks.expire_requests"


def sweeps_with_work():
    return urgent_sweeps_with_work() | other_sweeps_with_work()


def lose_its_session(project, now):
    ApprovalRequest.objects.update(listed=True)
    assert sweeps_with_work() == set()
    Watch.objects.create(project=project, session_id="sess_1", gone_at=now)


WORK = [
    (EXPIRE, lambda project, now: ApprovalRequest.objects.update(deadline=now)),
    (EXPIRE, lambda project, now: ApprovalRequest.objects.update(escalates_at=now)),
    (EXPIRE, lose_its_session),
    (EXPIRE, lambda project, now: project.outbox.create(kind=ANSWER, status="failed", due_at=None)),
    (
        "dashboard.tasks.check_budgets",
        lambda project, now: BudgetCheck.objects.create(session=project.sessions.get(), due=True, confirmed=False),
    ),
    ("sessions.tasks.meter_environments", lambda project, now: MeteringDue.objects.create(project=project, since=now)),
    ("sessions.tasks.project_sessions", lambda project, now: project.streams.update(unprojected_from=1)),
    ("approvals.tasks.check_history", lambda project, now: project.policies.create(number=99)),
    ("dashboard.tasks.make_reports", lambda project, now: Report.objects.create(project=project, scope={})),
    ("sessions.tasks.check_capture", lambda project, now: Connection.objects.create(project=project)),
    ("sessions.tasks.import_uploads", lambda project, now: Upload.objects.create(project=project, size=0)),
    ("sessions.tasks.reprice", lambda project, now: RepricingDue.objects.create(session=project.sessions.get())),
]


@pytest.mark.parametrize(("sweep", "leave_work"), WORK)
def test_only_the_sweep_that_has_work_is_woken(project, ask, sweep, leave_work):
    store(project, session())
    assert ask().json()["status"] == "pending"
    assert sweeps_with_work() == set()
    leave_work(project, timezone.now())
    assert sweeps_with_work() == {sweep} <= SWEEPS.keys()


def test_a_message_wakes_its_own_sender_when_it_is_due(project):
    for name, kind in KINDS.items():
        message = project.outbox.create(kind=name, due_at=timezone.now() + timedelta(hours=1))
        assert sweeps_with_work() == set()
        project.outbox.update(due_at=timezone.now())
        assert sweeps_with_work() == {kind.task}
        message.delete()
