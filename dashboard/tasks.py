from celery import shared_task

from dashboard.costs.billing.fetching import read_due_bills
from dashboard.costs.budgets.watching import check_due_sessions
from dashboard.costs.statements.adjusting import post_due_adjustments
from dashboard.exports.jobs import make_waiting_reports
from dashboard.gateway.budgets import delete_spent_reservations
from dashboard.gateway.sweeping import give_up_abandoned_replies
from dashboard.operations.erasure import apply_inherited_erasures, apply_retention
from dashboard.operations.integrity import sign_every_project, verify_due_projects
from dashboard.operations.waiting_work import other_sweeps_with_work, urgent_sweeps_with_work
from dashboard.web.submissions.store import delete_old_submissions
from sessions.infrastructure.workers import wake_worker


@shared_task
def wake_urgent_sweeps() -> None:
    for task in urgent_sweeps_with_work():
        wake_worker(task)


@shared_task
def wake_other_sweeps() -> None:
    for task in other_sweeps_with_work():
        wake_worker(task)


@shared_task
def check_budgets() -> None:
    check_due_sessions()


@shared_task
def read_bills() -> None:
    read_due_bills()


@shared_task
def adjust_statements() -> None:
    post_due_adjustments()


@shared_task
def sign_logs() -> None:
    sign_every_project()


@shared_task
def verify_logs() -> None:
    verify_due_projects()


@shared_task
def erase_old_sessions() -> None:
    apply_inherited_erasures()
    apply_retention()
    delete_spent_reservations()


@shared_task
def make_reports() -> None:
    make_waiting_reports()


@shared_task
def forget_submissions() -> None:
    delete_old_submissions()


@shared_task
def give_up_replies() -> None:
    give_up_abandoned_replies()
