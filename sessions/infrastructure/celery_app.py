"""The Celery app that every task is sent through. `dashboard/celery.py` gives it the tasks and the sweeps."""

from celery import Celery

app = Celery("watchbill")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()
