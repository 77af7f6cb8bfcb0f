"""Which approval, if any, covered a call that ran."""

from django.db.models import Q

from approvals.core.arguments import is_request_for, masked_digest
from approvals.core.calls import CALL_KINDS
from approvals.core.same_call import own_response
from approvals.core.transitions import log_step, update
from approvals.models import RELEASED, UNRELEASED, WITHHELD, ApprovalRequest, Status
from approvals.policy.facts import same_tool
from approvals.policy.flattened_names import flattened
from sessions.access.models import Project
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.lenient import identifier, mapping
from sessions.domain.rows import AGENTS_SDK, CODEX, MODEL_APIS, OPENTELEMETRY
from sessions.domain.steps import Outcome, ToolCall
from sessions.log.segments import WATCHBILL
from sessions.projections.aliases import joined_on_content
from sessions.projections.contents import with_content
from sessions.projections.models import Item, Session


def requests_about(project: Project, session: Session, items: list[Item]) -> list[ApprovalRequest]:
    """Return the requests that could cover these calls, oldest first."""
    call_ids = {item.call_id for item in items}
    requests = project.approval_requests.values("pk")
    anywhere = requests.filter(call_id__in=list(filter(is_provider_call_id, call_ids)))
    fitting = requests.filter(Q(call_id__in=call_ids) | ~Q(item_key=""))
    aliases = project.aliases.filter(session_key=session.key).values("key")
    # With an OR in place of this union, SQLite would read all of the project's requests.
    found = anywhere.union(fitting.filter(session_id=session.key), fitting.filter(session_id__in=aliases), all=True)
    return ApprovalRequest.objects.filter(pk__in=found).oldest_first()


def is_unnamed(item: Item) -> bool:
    """Whether the capture lacks the call's id, so that a request covers it only by naming its item."""
    return not item.call_id or item.call.is_unnamed


def is_about(request: ApprovalRequest, item: Item) -> bool:
    """Whether a request with the item's call id is for this item. None reaches across a join made on content."""
    return own_response(request) in ("", item.turn.key if item.turn else "")


def accounted_for(item: Item, requests: list[ApprovalRequest]) -> bool:
    """Whether a request let this call run. `requests` are those with the item's call id or, if it has none, its key."""
    if is_unnamed(item):
        return bool(requests)
    return any(_let_run(each) and was_asked_as(item, each) and item == _first_call(item, each) for each in requests)


def was_asked_as(item: Item, request: ApprovalRequest) -> bool:
    is_restated = item.call.compared is not None or (item.kind == "mcp" and item.session.runtime == CODEX)
    if is_restated and request.call_id == item.call_id:
        return _ran_as_released(item.call, request)
    forms = [item.call.arguments, *filter(None, [item.call.also_asked_as])]
    return any(is_request_for(request, identifier(item.call.qualified_tool), arguments) for arguments in forms)


def _ran_as_released(call: ToolCall, request: ApprovalRequest) -> bool:
    """Whether a call ran with the tool and arguments that were released.

    Codex records a call as it ran, after any edit, and under a name that its hook may have had flattened.
    """
    ran, released = call.arguments, request.arguments
    if call.compared is not None:
        ran, released = ([mapping(arguments).get(name) for name in call.compared] for arguments in (ran, released))
    return masked_digest(flattened(call.qualified_tool), ran) == masked_digest(flattened(request.tool), released)


def was_refused(item: Item, requests: list[ApprovalRequest]) -> bool:
    """Whether this is the call that a request withheld, and not a later one with its id."""
    withheld = [each for each in requests if each.status in WITHHELD]
    return bool(withheld) and (is_unnamed(item) or any(item == _first_call(item, each) for each in withheld))


def _first_call(item: Item, request: ApprovalRequest) -> Item | None:
    """Return the one call, of those with the item's id, that the request is about. It covers one run."""
    if is_provider_call_id(item.call_id) and item.session.runtime not in MODEL_APIS:
        return item  # A run that is resumed can record it again.
    namesakes = Item.objects.filter(session=item.session_id, call_id=item.call_id, kind=item.kind).exclude(call_id="")
    calls = [each for each in namesakes.select_related("turn").order_by(*Item.ORDER) if is_about(request, each)]
    return next((each for each in calls if len(calls) == 1 or was_asked_as(each, request)), next(iter(calls), None))


def pair_with_requests(project: Project, session: Session, items: list[Item]) -> None:
    """Match captured calls that lack an id with their requests.

    Each takes the earliest unused approval of the same tool and arguments.
    """
    ended = [item for item in items if item.kind in CALL_KINDS and item.outcome != Outcome.OPEN]
    if session.runtime not in (AGENTS_SDK, OPENTELEMETRY):  # Elsewhere only an MCP call lacks its id.
        ended = [item for item in ended if item.kind == "mcp" and not item.call_id]
    ended = [each for each in with_content(ended) if each.call.is_unnamed or (each.kind == "mcp" and not each.call_id)]
    in_session = ApprovalRequest.objects.filter(project=project, session_id=session.key)
    if not (ended and (requests := in_session.oldest_first())):
        return
    captured = set(session.items.filter(call_id__in=in_session.values("call_id")).values_list("call_id", flat=True))
    unused = [each for each in requests if not each.item_key and each.call_id not in captured]
    in_doubt = joined_on_content(project.pk, session.key)
    for item in sorted(ended, key=lambda item: (item.seen_at, item.position)):
        turn_key = item.place.turn
        matching = [
            each for each in unused if _could_cover(each, item) and (each.response_id == turn_key or not in_doubt)
        ]
        if matching and all(each.item_key != item.key for each in requests):
            unused.remove(request := next(filter(_let_run, matching), matching[0]))
            update(request, item_key=item.key)
            log_step(request, "used", WATCHBILL)


def _could_cover(request: ApprovalRequest, item: Item) -> bool:
    if item.kind == "mcp":
        # OpenAI can ask about a call without giving its arguments.
        digests = [masked_digest(identifier(item.call.tool), arguments) for arguments in (item.call.arguments, None)]
        refused = request.status in WITHHELD and item.outcome != Outcome.OK
        return request.masked_digest in digests and (_let_run(request) or refused)
    ran_as_edited = same_tool(item.call.qualified_tool, request.tool) and masked_digest(
        "", item.call.arguments
    ) == masked_digest("", request.arguments)
    is_same = was_asked_as(item, request) or ran_as_edited
    return is_same and (_let_run(request) or (request.status in WITHHELD and not _was_held_by_the_sdk(request, item)))


def _was_held_by_the_sdk(request: ApprovalRequest, item: Item) -> bool:
    """Whether the Agents SDK interrupted its run for this call.

    Then a denied call is never started. A tool that asks by itself is, and returns the refusal as its output.
    """
    held = item.session.items.filter(kind="consent", tool=item.tool)
    return any(was_asked_as(each, request) for each in with_content(held))


def _let_run(request: ApprovalRequest) -> bool:
    """Whether the request allowed its call to run.

    An application that skipped the claim ran the arguments that the agent gave, and not any edited ones.
    """
    unclaimed = request.status in (*UNRELEASED, Status.WITHDRAWN) and not request.revision
    return request.status in RELEASED or bool(unclaimed and request.approved_at)
