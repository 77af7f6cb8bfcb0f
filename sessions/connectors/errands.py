"""The outbox of things to do at OpenAI. An errand is a row, tried until the service itself shows that it is done."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Min
from django.utils import timezone

from sessions.access.models import Project
from sessions.connectors.connections import remote_for, share_pause
from sessions.connectors.leases import request_read
from sessions.connectors.models import Connection, Errand
from sessions.connectors.remote import Remote, RemoteError
from sessions.domain.exact_json import Json
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.live import announce
from sessions.infrastructure.workers import wake_worker
from sessions.ingest.storing import lock_session, record_action
from sessions.log.segments import WATCHBILL

MAX_ATTEMPTS = 10
FIRST_RETRY_SECONDS = 0.5
STAYS_FOR_SECONDS = 2
"""A worker waits for a retry that is due this soon, rather than leaving it to the sweep."""
ON_HOLD_FOR = timedelta(seconds=30)
_REVIVED = {"status": Errand.Status.WAITING, "attempts": 0, "problem": ""}
logger = logging.getLogger(__name__)


@dataclass
class Done:
    acts: list[Json] = field(default_factory=list)
    """What to log."""


class NotYet(Exception):
    """OpenAI accepted the request but does not show its effect yet. A 202 means accepted, not applied."""


class OnHold(NotYet):
    """There is nothing to send for now. This uses up no attempt, so it never fails the errand."""


@dataclass(frozen=True)
class Kind:
    name: str
    attempt: Callable[[Errand, Remote], Awaitable[Done]]
    longest: timedelta = timedelta(minutes=3)
    """After this long, an attempt is taken to have died with its worker."""
    prepare: Callable[[Errand], None] = lambda _: None
    """Runs before each attempt. Unlike the attempt, it can use the database."""
    conclude: Callable[[Errand], None] = lambda _: None
    """Runs in the transaction that marks the errand done or failed."""


_kinds: dict[str, Kind] = {}


def register(kind: Kind) -> Kind:
    return _kinds.setdefault(kind.name, kind)


def send_errand(
    project: Project,
    session_id: str,
    kind: str,
    subject: str = "",
    *,
    after: timedelta = timedelta(),
    **details: object,
) -> None:
    """Sending one again revives it, or hurries it if it is waiting to be tried again."""
    due_at = timezone.now() + after
    errand, made = project.errands.get_or_create(
        session_id=session_id, kind=kind, subject=subject, defaults={"due_at": due_at, "details": details}
    )
    if not made:
        same = project.errands.filter(pk=errand.pk)
        same.exclude(status=Errand.Status.WAITING).update(**_REVIVED, due_at=due_at, details=_with_new_key(details))
        same.exclude(problem="").update(**_REVIVED, due_at=due_at)
    wake_worker("sessions.tasks.run_errands")


@transaction.atomic
def retry_errand(errand: Errand) -> None:
    """Try one that has failed, or is waiting to be tried again, now."""
    idle = Errand.objects.filter(pk=errand.pk).exclude(status=Errand.Status.DONE).exclude(problem="")
    if found := idle.select_for_update().first():
        idle.update(**_REVIVED, due_at=timezone.now(), details=_with_new_key(found.details))
        announce(errand.project_id, "errands")
        wake_worker("sessions.tasks.run_errands")


def input_key(errand: Errand) -> str:
    """OpenAI may replay its reply to a key that it has seen, so a refusal and a revival each bring a new one."""
    return str(errand.details.get("key") or errand.idempotency_key)


async def send_input(errand: Errand, remote: Remote, event: Json) -> None:
    create, key = remote.sessions.events.create, input_key(errand)
    try:
        await remote.call(create, errand.session_id, events=[event], idempotency_key=key, attempts=1)
    except RemoteError as error:
        if error.status in (400, 409):
            errand.details = _with_new_key(errand.details)
        raise


def _with_new_key(details: Json) -> Json:
    return details | {"key": str(uuid.uuid4())}


@transaction.atomic
def close_errand(errand: Errand) -> None:
    """End one that has failed, now that the record shows that nothing is left to do."""
    lock_session(errand.project, errand.session_id)
    if Errand.objects.filter(pk=errand.pk, status=Errand.Status.FAILED).update(status=Errand.Status.DONE, problem=""):
        errand.refresh_from_db()
        _kinds[errand.kind].conclude(errand)
        announce(errand.project_id, f"session/{errand.session_id}", "errands")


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
    dead_at = timezone.now() + _kinds[errand.kind].longest
    return bool(unclaimed.update(attempts=errand.attempts, due_at=dead_at, problem=""))


def _run(errand: Errand) -> None:
    async def attempt(remote: Remote) -> Done:
        async with remote:
            return await _kinds[errand.kind].attempt(errand, remote)

    connection, paused_for = Connection.objects.filter(project=errand.project).first(), 0.0
    if connection and connection.paused_until > time.time():
        resumes_at = datetime.fromtimestamp(connection.paused_until, UTC)
        Errand.objects.filter(pk=errand.pk).update(due_at=resumes_at, attempts=errand.attempts - 1)
        return
    try:
        if connection is None:
            raise Refused("The project is not connected to OpenAI.")
        remote = remote_for(connection)
        _kinds[errand.kind].prepare(errand)
        try:
            done = asyncio.run(attempt(remote))
        finally:
            share_pause(connection, remote)
            paused_for = remote.paused_until - time.time()
    except OnHold as hold:
        Errand.objects.filter(pk=errand.pk).update(
            due_at=timezone.now() + ON_HOLD_FOR, attempts=errand.attempts - 1, problem=str(hold)
        )
        announce(errand.project_id, "errands")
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
    if passing and errand.attempts < MAX_ATTEMPTS:
        wait = timedelta(seconds=max(paused_for, FIRST_RETRY_SECONDS * 2 ** (errand.attempts - 1)))
        Errand.objects.filter(pk=errand.pk).update(
            due_at=timezone.now() + wait, problem=problem, details=errand.details
        )
        announce(errand.project_id, "errands")
    else:
        failure = {"type": "errand.failed", "errand": errand.kind, "subject": errand.subject, "problem": problem}
        _finish(errand, Errand.Status.FAILED, [failure], problem)


@transaction.atomic
def _finish(errand: Errand, status: str, acts: list[Json], problem: str = "") -> None:
    lock_session(errand.project, errand.session_id)
    for act in acts:
        record_action(errand.project, errand.session_id, act, by=WATCHBILL)
    errand.status, errand.due_at, errand.problem = status, None, problem
    errand.save()
    _kinds[errand.kind].conclude(errand)
    if status == Errand.Status.DONE:
        request_read(errand.project_id, errand.session_id)
    announce(errand.project_id, f"session/{errand.session_id}", "errands")
