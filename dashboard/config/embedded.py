"""Celery's worker and scheduler, on threads of the server, for installs with no Redis."""

from threading import Thread

from celery.beat import Scheduler, Service
from celery.worker import WorkController

from dashboard.celery import app

# More than one, so that a long import does not hold up an expiry.
WORKER_THREADS = 4


def start_background_work() -> None:
    app.loader.import_default_modules()
    worker = WorkController(
        app=app,
        pool="threads",
        concurrency=WORKER_THREADS,
        # The in-memory broker's loop pauses for seconds whenever it reaches a prefetch limit.
        prefetch_multiplier=0,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    Thread(target=worker.start, name="celery-worker", daemon=True).start()
    Thread(target=Service(app, scheduler_cls=Scheduler).start, name="celery-beat", daemon=True).start()
