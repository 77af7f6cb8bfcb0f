"""Which approval, if any, covered a call that ran."""

from django.db.models import Q

from approvals.core.arguments import is_request_for, masked_digest
from approvals.core.transitions import log, update
from approvals.models import RELEASED, UNRELEASED, WITHHELD, ApprovalRequest, Status
from sessions.access.models import Project
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.lenient import identifier
from sessions.domain.steps import Outcome
from sessions.log.segments import WATCHBILL
from sessions.projections.models import Item, Session


def requests_about(project: Project, session: Session, items: list[Item]) -> list[ApprovalRequest]:
    """Those that could cover these calls, oldest first."""
    call_ids = {item.call_id for item in items}
    names = Q(session_id=session.key) | Q(session_id__in=project.aliases.filter(session_key=session.key).values("key"))
    anywhere = Q(call_id__in=list(filter(is_provider_call_id, call_ids)))
    requests = project.approval_requests.filter(anywhere | names & (Q(call_id__in=call_ids) | ~Q(item_key="")))
    return list(requests.order_by("created_at"))


def accounted_for(item: Item, requests: list[ApprovalRequest]) -> bool:
    """`requests` are those with the item's call id or, if it has none, its key."""
    if not item.call_id:
        return bool(requests)
    return any(_let_run(each) and _is_first_run(item, each) for each in requests)


def was_asked_as(item: Item, request: ApprovalRequest) -> bool:
    return is_request_for(request, identifier(item.call.qualified_tool), item.call.arguments)


def _is_first_run(item: Item, request: ApprovalRequest) -> bool:
    """One approval covers one run, although an id that is not a provider's can be used again."""
    if not was_asked_as(item, request):
        return False
    if is_provider_call_id(item.call_id):
        return True
    namesakes = Item.objects.filter(session=item.session_id, call_id=item.call_id, kind=item.kind).exclude(call_id="")
    return item == next(each for each in namesakes.order_by(*Item.ORDER) if was_asked_as(each, request))


def pair_with_requests(project: Project, session: Session, items: list[Item]) -> None:
    """An MCP call does not name its approval, so it takes the earliest unused one of the same arguments."""
    ended = [item for item in items if item.kind == "mcp" and item.outcome != Outcome.OPEN and not item.call_id]
    requests = list(project.approval_requests.filter(session_id=session.key).order_by("created_at")) if ended else []
    for item in ended if requests else ():
        # OpenAI can ask about a call without giving its arguments.
        digests = [masked_digest(identifier(item.call.tool), arguments) for arguments in (item.call.arguments, None)]
        for request in () if any(each.item_key == item.key for each in requests) else requests:
            refused = request.status in WITHHELD and item.outcome != Outcome.OK
            if request.masked_digest in digests and not request.item_key and (_let_run(request) or refused):
                update(request, item_key=item.key)
                log(request, "used", WATCHBILL, item_id=item.key)
                break


def _let_run(request: ApprovalRequest) -> bool:
    """An application that skipped the claim ran the arguments that the agent gave, and not any edited ones."""
    unclaimed = request.status in (*UNRELEASED, Status.WITHDRAWN) and not request.revision
    return request.status in RELEASED or bool(unclaimed and request.approved_at)
