"""Lengthen a store's history, and see which jobs then do more work."""

from copy import copy
from datetime import timedelta

from django.db import connection
from django.db.models import F
from django.utils import timezone

from approvals.core.notifying import ANSWER
from approvals.core.transitions import locked, withdraw
from approvals.models import ApprovalRequest, PolicyVersion
from dashboard.costs.budgets.models import BudgetCheck
from dashboard.exports.models import Report
from dashboard.operations.integrity import integrity_of, sign_every_project
from sessions.connectors.models import Watch
from sessions.ingest.uploads.models import Upload
from sessions.log.models import Checkpoint, Integrity, Stream
from sessions.outbox.models import Message
from tests.support.captures import session, store

HISTORY = 1024
"""Rows added to each table. Adding a power of two barely changes how many hashes the Merkle tree's root needs."""


def copies(row, numbers, **fields):
    """Store a copy of a row for each number. Each field is a function of the number."""
    made = [copy(row) for _ in numbers]
    for n, each in zip(numbers, made, strict=True):
        each.pk = None
        for name, value in fields.items():
            setattr(each, name, value(n))
    return type(row).objects.bulk_create(made)


def add_history(project, numbers):
    """Add finished work to every table that a sweep looks in."""
    first, key = project.sessions.get(key="sess_1"), "sess_old_{}".format
    streams = dict(zip(numbers, copies(first.stream, numbers, name=lambda n: f"session/{key(n)}"), strict=True))
    Stream.objects.filter(name__in=[each.name for each in streams.values()]).update(sealed_length=0)
    sessions = copies(first, numbers, key=key, stream=streams.get)
    copies(ApprovalRequest.objects.get(session_id="sess_1", call_id="call_1"), numbers, id=key, session_id=key)
    copies(PolicyVersion(project=project, source="rules: []", checked_through=None), numbers, number=lambda n: n + 2)
    copies(Watch(project=project, gone_at=timezone.now()), numbers, session_id=key)
    copies(Report(project=project, scope={}, status="done"), numbers, id=key)
    copies(Message(project=project, kind=ANSWER, status="done", due_at=None), numbers, session_id=key)
    Upload.objects.bulk_create(Upload(project=project, size=0, status="done") for _ in numbers)
    BudgetCheck.objects.bulk_create(BudgetCheck(session=each, due=False, confirmed=False) for each in sessions)
    sign_every_project()
    copies(Checkpoint.objects.filter(project=project).last(), numbers)
    integrity_of(project)
    tomorrow, seals = timezone.now() + timedelta(1), project.seals.count()
    Integrity.objects.filter(project=project).update(verified_at=timezone.now(), due_at=tomorrow, verified_seals=seals)
    assert not Stream.objects.filter(length__gt=F("sealed_length")).exists()


def work_of(sweep):
    """Count the rows that PostgreSQL reads, or the instructions that SQLite runs."""
    sweep()
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            read = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables"
            [(before,)] = cursor.execute(read)
            sweep()
            [(after,)] = cursor.execute(read)
            return after - before
    steps = []
    connection.connection.set_progress_handler(lambda: steps.append(1), 1)
    try:
        sweep()
    finally:
        connection.connection.set_progress_handler(None, 1)
    return len(steps)


def growth_with_history(project, jobs, add=add_history):
    """Return the jobs that do more work once the history has doubled, with how much more."""
    work = []
    for start in (0, HISTORY):
        add(project, range(start, start + HISTORY))
        if connection.vendor == "postgresql":
            connection.cursor().execute("ANALYZE")  # As autovacuum would.
        work.append({name: work_of(job) for name, job in jobs.items()})
    return {name: more for name in jobs if (more := work[1][name] - work[0][name]) > HISTORY / 2}


def start_history(project, ask):
    """Store the finished session and request that `add_history` copies."""
    store(project, session())
    with locked(request := ApprovalRequest.objects.get(pk=ask().json()["id"])):
        withdraw(request, "Not needed")
