"""One call can be asked about under several session names. Under all of them together it is released once."""

from django.db import IntegrityError, transaction
from django.db.models import Q

from approvals.models import RELEASED, ApprovalRequest, Release, Requests, Status
from sessions.domain.call_ids import is_provider_call_id
from sessions.infrastructure.plans import in_project
from sessions.projections.aliases import joined_on_content
from sessions.projections.models import Alias, Item, Session

RELEASED_ELSEWHERE = "The call was released already, in another session or before Watchbill was restored."


def twins_of(request: ApprovalRequest) -> Requests:
    """Select other requests for the same call. Asking opens none, but a capture, a join or version 1 can have."""
    return ApprovalRequest.objects.filter(_same_call(request, "response_id")).exclude(pk=request.pk)


def sessions_with_call(request: ApprovalRequest) -> list[Session]:
    """Return its own session and, for a provider's call id, every other that recorded or listed the call."""
    found = set(request.project.sessions.filter(key__in=(request.session_id, request.waiting_session_id)))
    if is_provider_call_id(request.call_id):
        items = Item.objects.filter(call_id=request.call_id).exclude(call_id="")
        found.update(Session.objects.filter(in_project(request.project_id), pk__in=items.values("session")))
    return sorted(found, key=lambda session: (session.key != request.session_id, session.pk))


def was_released(request: ApprovalRequest) -> bool:
    """Whether its call was, by another request or before a restore."""
    return Release.objects.filter(_same_call(request, "session_id")).exists() or has_twin_that_is(request, *RELEASED)


def has_twin_that_is(request: ApprovalRequest, *statuses: Status) -> bool:
    """Whether another request for the same call has one of these statuses.

    Given a status to filter by, SQLite would read every request that has it.
    """
    return any(status in statuses for status in twins_of(request).values_list("status", flat=True))


def own_response(request: ApprovalRequest) -> str:
    """Return the one response whose call it can be about, if the gateway asked or its session was joined on content."""
    if request.response_id and (request.showing or joined_on_content(request.project_id, request.session_id)):
        return request.response_id
    return ""


def _same_call(request: ApprovalRequest, response_column: str) -> Q:
    same_id = Q(project=request.project_id, call_id=request.call_id)
    if is_provider_call_id(request.call_id):
        return same_id
    if response_id := own_response(request):
        return same_id & Q(**{response_column: response_id})
    aliases = Alias.objects.filter(project=request.project_id, session_key=request.session_id)
    return same_id & (Q(session_id=request.session_id) | Q(session_id__in=aliases.values("key")))


def take_release(request: ApprovalRequest) -> bool:
    """Return whether this request is the one. Twins hold different sessions' locks, so the unique index decides."""
    if was_released(request):
        return False
    session_id = "" if is_provider_call_id(request.call_id) else own_response(request) or request.session_id
    try:
        with transaction.atomic():
            Release.objects.create(project=request.project, session_id=session_id, call_id=request.call_id)
    except IntegrityError:
        return False
    return True
