"""The outbox. A message is a row, written with the change that calls for it, and tried until it is sent or fails."""

import logging
import time
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TypeVar

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.live import announce
from sessions.infrastructure.workers import wake_worker
from sessions.outbox.models import Message

ON_HOLD_SECONDS = 30
_RESTARTED = {"status": Message.Status.WAITING, "attempts": 0, "problem": ""}
logger = logging.getLogger(__name__)


class TryAgain(Exception):
    """The attempt did not work, but a later one may."""

    def __init__(self, problem: str, min_delay_seconds: float = 0) -> None:
        super().__init__(problem)
        self.min_delay_seconds = min_delay_seconds


class OnHold(Exception):
    """There is nothing to send for now. This uses up no attempt, so it never fails the message."""

    def __init__(self, problem: str, seconds: float = ON_HOLD_SECONDS) -> None:
        super().__init__(problem)
        self.seconds = seconds


class Kind:
    """How one kind of message is sent and retried. Its owner subclasses this, and registers an instance."""

    name: str
    task: str
    """The Celery task that sends it. Kinds with different tasks do not hold each other up."""
    max_attempts: int
    first_retry_seconds: float
    """Each later delay is twice the one before."""
    lease: timedelta | None = None
    """How long an attempt has the message to itself. A kind that is harmless to repeat needs no lease."""
    kept: tuple[str, ...] = ()
    """The final statuses in which the row is kept."""

    def send(self, message: Message) -> Sequence[Json]:
        """Make one attempt, and return any records for `finish` to log. Raise `TryAgain`, `OnHold` or `Refused`."""
        raise NotImplementedError

    def finish(self, message: Message, records: Sequence[Json]) -> None:
        """Store the message's final status. This runs in a transaction."""
        row = Message.objects.filter(pk=message.pk) if message.status == Message.Status.DONE else _row(message)
        if message.status in self.kept:
            row.update(status=message.status, due_at=None, problem=message.problem, details=message.details)
        else:
            row.delete()


AnyKind = TypeVar("AnyKind", bound=Kind)
KINDS: dict[str, Kind] = {}


def register(kind: AnyKind) -> AnyKind:
    KINDS[kind.name] = kind
    return kind


def enqueue(
    project: Project, kind: str, subject: str = "", *, session_id: str = "", delay_seconds: float = 0, **details: object
) -> None:
    """Add a message. A session has only one for each kind and subject, which is restarted if it ended or is stuck."""
    due_at, about = _after(delay_seconds), {"session_id": session_id, "kind": kind, "subject": subject}
    if not session_id:
        project.outbox.create(**about, due_at=due_at, details=details)
    elif not project.outbox.get_or_create(**about, defaults={"due_at": due_at, "details": details})[1]:
        same = project.outbox.filter(**about)
        same.exclude(status=Message.Status.WAITING).update(**_RESTARTED, due_at=due_at, details=with_new_key(details))
        same.exclude(problem="").update(**_RESTARTED, due_at=due_at)
    wake_worker(KINDS[kind].task)


@transaction.atomic
def retry(messages: QuerySet[Message]) -> None:
    """Restart now those of these messages that have failed, or are waiting to be tried again."""
    for message in messages.exclude(status=Message.Status.DONE).exclude(problem="").select_for_update():
        _row(message).update(**_RESTARTED, due_at=timezone.now(), details=with_new_key(message.details))
        announce(message.project_id, "outbox")
        wake_worker(KINDS[message.kind].task)


def with_new_key(details: Json) -> Json:
    """Return the details with a new idempotency key, since a receiver may replay its reply to one that it has seen."""
    return details | {"key": str(uuid.uuid4())}


def send_due(task: str, *, linger_seconds: float = 0) -> None:
    """Send this task's messages that are due, and wait for any that will be due within `linger_seconds`."""
    messages = Message.objects.filter(kind__in=[name for name, kind in KINDS.items() if kind.task == task])
    messages = messages.select_related("project").order_by("due_at", "pk")
    while (message := messages.filter(due_at__lte=_after(linger_seconds)).first()) and message.due_at:
        if (wait := (message.due_at - timezone.now()).total_seconds()) > 0:
            time.sleep(wait)
        elif _claim(message, KINDS[message.kind]):
            _attempt(message, KINDS[message.kind])


def _claim(message: Message, kind: Kind) -> bool:
    """Take the message for one attempt, leaving its row as it should be if the worker dies."""
    unclaimed = _row(message).filter(due_at=message.due_at)
    message.attempts += 1
    changes: Json = {"due_at": _after(_retry_delay(message, kind))}
    if kind.lease:
        changes = {"due_at": timezone.now() + kind.lease, "problem": ""}
    elif message.attempts >= kind.max_attempts and Message.Status.FAILED in kind.kept:
        changes = {"due_at": None, "status": Message.Status.FAILED, "problem": "The last attempt did not finish."}
    return bool(unclaimed.update(attempts=message.attempts, **changes))


def _attempt(message: Message, kind: Kind) -> None:
    try:
        records = kind.send(message)
    except OnHold as hold:
        _row(message).update(due_at=_after(hold.seconds), attempts=message.attempts - 1, problem=str(hold))
    except Exception as error:
        problem, temporary = str(error), isinstance(error, TryAgain)
        if not isinstance(error, TryAgain | Refused):
            logger.exception("Outbox message %s failed", message.pk)
            problem, temporary = "Watchbill failed. The server's log has the cause.", not kind.lease
        if temporary and message.attempts < kind.max_attempts:
            delay = max(getattr(error, "min_delay_seconds", 0), _retry_delay(message, kind))
            _row(message).update(due_at=_after(delay), problem=problem, details=message.details)
        else:
            _finish(message, Message.Status.FAILED, problem=problem)
    else:
        _finish(message, Message.Status.DONE, records)
    announce(message.project_id, "outbox")


@transaction.atomic
def _finish(message: Message, status: str, records: Sequence[Json] = (), problem: str = "") -> None:
    message.status, message.problem = status, problem
    KINDS[message.kind].finish(message, records)


def _row(message: Message) -> QuerySet[Message]:
    """Select the message's row, unless it has been restarted or claimed again since it was read."""
    return Message.objects.filter(pk=message.pk, attempts=message.attempts)


def _retry_delay(message: Message, kind: Kind) -> float:
    return kind.first_retry_seconds * 2.0 ** (message.attempts - 1)


def _after(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)
