"""Which approval, if any, covered a call that ran."""

from approvals.arguments import masked_digest
from approvals.models import RELEASED, UNRELEASED, WITHHELD, ApprovalRequest, Status
from approvals.policy.rules import Call
from approvals.transitions import log, update
from sessions.access.models import Project
from sessions.audit.log import WATCHBILL
from sessions.formats.lenient import identifier
from sessions.formats.steps import Outcome
from sessions.tree.models import Item, Session


def accounted_for(item: Item, call: Call, requests: list[ApprovalRequest]) -> bool:
    if not item.call_id:
        return any(each.item_key == item.key for each in requests)
    digest = masked_digest(call.tool, call.arguments)
    return any(each.call_id == item.call_id and each.masked_digest == digest and _let_run(each) for each in requests)


def pair_with_requests(project: Project, session: Session, items: list[Item]) -> None:
    """An MCP call does not name its approval, so it takes the earliest unused one of the same arguments."""
    ended = [item for item in items if item.kind == "mcp" and item.outcome != Outcome.OPEN and not item.call_id]
    requests = list(project.approval_requests.filter(session_id=session.key).order_by("created_at")) if ended else []
    for item in ended if requests else ():
        # OpenAI can ask about a call without giving its arguments.
        digests = [masked_digest(identifier(item.step.tool), arguments) for arguments in (item.step.arguments, None)]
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
