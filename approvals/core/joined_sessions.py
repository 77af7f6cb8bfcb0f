"""Keep requests with their sessions when those are joined, or separated again."""

from django.db.models import Q

from approvals.core.transitions import withdraw
from approvals.models import RELEASED, UNRELEASED
from sessions.access.models import Project
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.notes import ApprovalStep, NoteKind
from sessions.projections.aliases import joined_on_content
from sessions.projections.models import Session


def move_requests(project: Project, old_key: str, new_key: str) -> None:
    """Move a session's requests to the one that it joins. A call asked about in both is released once at most."""
    requests = project.approval_requests
    requests.filter(status__in=UNRELEASED, listed_in=old_key).update(listed_in=new_key)
    if not requests.filter(session_id__in=[old_key, new_key]).exists():
        return
    if joined_on_content(project.pk, new_key):
        _move_apart(project, old_key, new_key)
        return
    taken = requests.filter(session_id=new_key).values("call_id")
    requests.filter(session_id=old_key).exclude(call_id__in=taken).update(session_id=new_key)
    # One that was released stays under the id that it had, if the session already has a request for its call.
    old_keys = project.aliases.filter(session_key=new_key).values("key")
    released = requests.filter(session_id__in=old_keys, status__in=RELEASED).values("call_id")
    surplus = Q(session_id=old_key) | Q(session_id=new_key, call_id__in=released)
    for repeated in requests.filter(surplus, status__in=UNRELEASED):
        withdraw(repeated, "The same call was asked about under another of the session's ids.")


def _move_apart(project: Project, old_key: str, new_key: str) -> None:
    """Move requests for a join that was made on content.

    Content alone does not show that two calls are one, so each request goes on being about its own response.
    """
    for request in project.approval_requests.filter(session_id__in=[old_key, new_key]):
        response_id = request.response_id or ("" if is_provider_call_id(request.call_id) else request.session_id)
        moved = {"session_id": new_key, "response_id": response_id}
        if not project.approval_requests.filter(call_id=request.call_id, **moved).exists():
            project.approval_requests.filter(pk=request.pk).update(**moved)


def return_requests(project: Project, old_key: str, session: Session) -> None:
    """Give a separated session its requests back. Its log says which are its own."""
    ids = {note.facts_as(ApprovalStep).approval_id for note in session.notes.filter(kind=NoteKind.APPROVAL)}
    project.approval_requests.filter(session_id=old_key, pk__in=ids).update(session_id=session.key)
