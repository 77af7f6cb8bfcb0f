from celery import shared_task

from approvals.lifecycle import expire_overdue


@shared_task
def expire_requests() -> None:
    expire_overdue()
