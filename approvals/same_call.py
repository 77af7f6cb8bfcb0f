"""One call can be asked about under several session names. Under all of them together it is released once."""

from django.db import IntegrityError, transaction

from approvals.models import RELEASED, ApprovalRequest, Release, Requests
from sessions.formats.call_ids import is_provider_call_id

RELEASED_ELSEWHERE = "The call was released already, in another session or before Watchbill was restored."


def twins_of(request: ApprovalRequest) -> Requests:
    """Requests for the same call in other sessions. Asking opens none, but captures and earlier releases can have."""
    others = ApprovalRequest.objects.filter(project=request.project_id, call_id=request.call_id).exclude(pk=request.pk)
    return others if is_provider_call_id(request.call_id) else others.none()


def was_released(request: ApprovalRequest) -> bool:
    """Whether its call was, by another request or before a restore."""
    aliases = request.project.aliases.filter(session_key=request.session_id).values("key")
    releases = Release.objects.filter(project=request.project_id, call_id=request.call_id)
    if not is_provider_call_id(request.call_id):
        releases = releases.filter(session_id=request.session_id) | releases.filter(session_id__in=aliases)
    return releases.exists() or twins_of(request).filter(status__in=RELEASED).exists()


def take_release(request: ApprovalRequest) -> bool:
    """Return whether this request is the one. Twins hold different sessions' locks, so the unique index decides."""
    if was_released(request):
        return False
    session_id = "" if is_provider_call_id(request.call_id) else request.session_id
    try:
        with transaction.atomic():
            Release.objects.create(project=request.project, session_id=session_id, call_id=request.call_id)
    except IntegrityError:
        return False
    return True
