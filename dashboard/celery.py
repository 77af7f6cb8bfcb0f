"""What a worker runs, and when."""

import os

from sessions.infrastructure.celery_app import app

__all__ = ["SWEEPS", "app"]

os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks would load every page into each worker.
app.autodiscover_tasks()

SWEEPS = {  # seconds between runs
    # These two start some of the others before their turn, if they have work.
    "dashboard.tasks.wake_urgent_sweeps": 5,
    "dashboard.tasks.wake_other_sweeps": 15,
    "approvals.tasks.expire_requests": 60,
    "approvals.tasks.send_notices": 300,  # Webhooks.
    "approvals.tasks.send_to_slack": 300,
    "approvals.tasks.check_history": 300,
    "dashboard.tasks.check_budgets": 300,
    "dashboard.tasks.give_up_replies": 15,
    "dashboard.tasks.read_bills": 60,
    "dashboard.tasks.adjust_statements": 15,
    "dashboard.tasks.make_reports": 60,
    "sessions.tasks.reprice": 300,
    "dashboard.tasks.sign_logs": 60,
    "dashboard.tasks.verify_logs": 60,
    "dashboard.tasks.erase_old_sessions": 600,
    "dashboard.tasks.forget_submissions": 60,
    "sessions.tasks.run_errands": 300,  # Calls to OpenAI.
    "sessions.tasks.check_capture": 300,
    "sessions.tasks.check_findings": 30,
    "sessions.tasks.expire_changes": 60,
    "sessions.tasks.send_alerts": 300,
    "sessions.tasks.import_uploads": 300,
    "sessions.tasks.project_sessions": 300,
    "sessions.tasks.meter_environments": 300,
    "sessions.tasks.roll_up_days": 60,
}
app.conf.beat_schedule = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds}} for task, seconds in SWEEPS.items()
}
