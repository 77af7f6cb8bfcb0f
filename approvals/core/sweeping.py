"""Settle what no event announces: deadlines, deleted sessions, and deliveries that nothing waits for any more."""

import logging
from collections.abc import Callable, Iterable

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from approvals.core.attention import with_failed_delivery
from approvals.core.dead_calls import why_dead_anywhere
from approvals.core.notifying import deliveries_of
from approvals.core.tallies import delete_old_tallies
from approvals.core.transitions import apply_deadlines, locked, withdraw
from approvals.models import UNRELEASED, ApprovalRequest
from sessions.connectors.calls import close_call
from sessions.connectors.models import Watch
from sessions.outbox.models import Message

logger = logging.getLogger(__name__)


def sweep_requests() -> None:
    requests = ApprovalRequest.objects.select_related("project")
    waiting_there = Q(session_id=OuterRef("session_id")) | Q(session_id=OuterRef("listed_in"))
    gone = Watch.objects.filter(waiting_there, project=OuterRef("project"), gone_at__isnull=False)
    _for_each(requests.due(), apply_deadlines)
    _for_each(requests.filter(Exists(gone), deadline__gt=timezone.now(), listed=True), _withdraw_orphan)
    _for_each(requests.filter(with_failed_delivery(Message.objects.all())), _close_needless_delivery)
    delete_old_tallies()


def _for_each(requests: Iterable[ApprovalRequest], settle: Callable[[ApprovalRequest], object]) -> None:
    for request in requests:
        try:
            settle(request)
        except Exception:
            logger.exception("Request %s could not be checked. The other requests are still checked.", request.pk)


def _withdraw_orphan(request: ApprovalRequest) -> None:
    with locked(request):
        if request.status in UNRELEASED:
            withdraw(request, "OpenAI no longer has its session.")


def _close_needless_delivery(request: ApprovalRequest) -> None:
    if why_dead_anywhere(request) and (message := deliveries_of(request).first()):
        close_call(message)
