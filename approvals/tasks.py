from celery import shared_task

from approvals import slips
from approvals.sweeping import sweep_requests
from approvals.webhooks import send_due_notices


@shared_task
def expire_requests() -> None:
    sweep_requests()


@shared_task
def send_notices() -> None:
    send_due_notices()


@shared_task
def check_history() -> None:
    slips.check_history()
