"""The outbox of things to do at OpenAI. An errand is a row, tried until the service itself shows that it is done."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta

from django.db import transaction
from django.db.models import Min
from django.utils import timezone

from sessions.access.models import Project
from sessions.audit.log import WATCHBILL
from sessions.capture.connections import remote_for
from sessions.capture.leases import cue
from sessions.capture.models import Connection, Errand
from sessions.capture.remote import Remote, RemoteError
from sessions.errors import Refused
from sessions.formats.exact_json import Json
from sessions.ingest import record_act
from sessions.live import announce
from sessions.waking import wake

MOST_ATTEMPTS = 10
FIRST_RETRY_SECONDS = 0.5
STAYS_FOR_SECONDS = 2
"""A worker waits for a retry that is due this soon, rather than leaving it to the sweep."""
logger = logging.getLogger(__name__)


@dataclass
class Done:
    acts: list[Json] = field(default_factory=list)
    """What to log."""


class NotYet(Exception):
    """OpenAI accepted the request but does not show its effect yet. A 202 means accepted, not applied."""


@dataclass(frozen=True)
class Kind:
    name: str
    attempt: Callable[[Errand, Remote], Awaitable[Done]]
    longest: timedelta = timedelta(minutes=3)
    """After this long, an attempt is taken to have died with its worker."""


_kinds: dict[str, Kind] = {}


def register(kind: Kind) -> Kind:
    return _kinds.setdefault(kind.name, kind)


def send_errand(project: Project, session_id: str, kind: Kind, subject: str = "", **details: object) -> Errand:
    """Sending one again revives it, under the same idempotency key."""
    fresh = {
        "status": Errand.Status.WAITING,
        "attempts": 0,
        "due_at": timezone.now(),
        "problem": "",
        "details": details,
    }
    errand, made = project.errands.get_or_create(session_id=session_id, kind=kind.name, subject=subject, defaults=fresh)
    if not made:
        project.errands.filter(pk=errand.pk).exclude(status=Errand.Status.WAITING).update(**fresh)
    wake("sessions.tasks.run_errands")
    return errand


def run_due_errands() -> None:
    while soonest := Errand.objects.aggregate(at=Min("due_at"))["at"]:
        wait = (soonest - timezone.now()).total_seconds()
        if wait > STAYS_FOR_SECONDS:
            return
        time.sleep(max(0, wait))
        errand = Errand.objects.filter(due_at__lte=timezone.now()).select_related("project").order_by("due_at").first()
        if errand and _claim(errand):
            _run(errand)


def _claim(errand: Errand) -> bool:
    unclaimed = Errand.objects.filter(pk=errand.pk, due_at=errand.due_at, attempts=errand.attempts)
    errand.attempts += 1
    return bool(unclaimed.update(attempts=errand.attempts, due_at=timezone.now() + _kinds[errand.kind].longest))


def _run(errand: Errand) -> None:
    async def attempt(remote: Remote) -> Done:
        async with remote:
            return await _kinds[errand.kind].attempt(errand, remote)

    connection, paused_for = Connection.objects.filter(project=errand.project).first(), 0.0
    try:
        if connection is None:
            raise Refused("The project is not connected to OpenAI.")
        remote = remote_for(connection)
        try:
            done = asyncio.run(attempt(remote))
        finally:
            paused_for = remote.paused_until - time.time()
    except Exception as error:
        _give_up_or_retry(errand, error, paused_for)
    else:
        _finish(errand, Errand.Status.DONE, done.acts)


def _give_up_or_retry(errand: Errand, error: Exception, paused_for: float) -> None:
    problem = str(error)
    if not isinstance(error, RemoteError | NotYet | Refused):
        logger.exception("Errand %s failed", errand.pk)
        problem = "Watchbill failed. The server's log has the cause."
    passing = isinstance(error, NotYet) or (isinstance(error, RemoteError) and error.temporary)
    if passing and errand.attempts < MOST_ATTEMPTS:
        wait = timedelta(seconds=max(paused_for, FIRST_RETRY_SECONDS * 2 ** (errand.attempts - 1)))
        Errand.objects.filter(pk=errand.pk).update(due_at=timezone.now() + wait, problem=problem)
    else:
        failure = {"type": "errand.failed", "errand": errand.kind, "subject": errand.subject, "problem": problem}
        _finish(errand, Errand.Status.FAILED, [failure], problem)


@transaction.atomic
def _finish(errand: Errand, status: str, acts: list[Json], problem: str = "") -> None:
    for act in acts:
        record_act(errand.project, errand.session_id, act, by=WATCHBILL)
    Errand.objects.filter(pk=errand.pk).update(status=status, due_at=None, problem=problem)
    if status == Errand.Status.DONE:
        cue(errand.project_id, errand.session_id)
    announce(errand.project_id, f"session/{errand.session_id}", "errands")
