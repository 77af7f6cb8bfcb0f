"""Give up on held replies whose callers have gone for good."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from approvals.core.gateway_calls import withdraw_unshown
from dashboard.gateway.amendments import save_amendments
from dashboard.gateway.calls import refusal_of
from dashboard.gateway.held_replies import abandoned, progress_in
from dashboard.gateway.models import GatewayProcess, HeldReply
from dashboard.gateway.responses_api import DIALECT as RESPONSES_API
from sessions.projections.locking import lock_session

TIME_TO_RETRY = timedelta(minutes=2)
_CALLER_GONE = "The application stopped waiting for it."


def give_up_abandoned_replies() -> None:
    gone = HeldReply.objects.filter(abandoned(timezone.now() - TIME_TO_RETRY, TIME_TO_RETRY))
    for row in gone.select_related("project"):
        with transaction.atomic():
            lock_session(row.project, row.response_id)  # First, as an erasure does.
            if gone.filter(pk=row.pk, holder=row.holder).delete()[0]:
                withdraw_unshown(row.project, row.response_id, _CALLER_GONE)
                _close_its_calls(row)
    GatewayProcess.objects.filter(heard_at__lt=timezone.now() - TIME_TO_RETRY).delete()


def _close_its_calls(row: HeldReply) -> None:
    """Save a refusal for each of a reply's calls.

    The upstream would refuse to go on with a conversation in which a call has no output.
    """
    if (progress := progress_in(row)).path == RESPONSES_API.path:
        calls = RESPONSES_API.calls_in(progress.reply or {})
        refusals = [refusal_of(call, f"This call did not run. {_CALLER_GONE}") for call in calls]
        patches = RESPONSES_API.amendments(progress, refusals, 0)
        save_amendments(row.project, row.response_id, patches)
