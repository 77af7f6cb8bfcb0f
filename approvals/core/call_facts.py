"""Gathering a call's facts: from everyone who asked about it, and from every session that recorded it."""

from collections.abc import Iterable, Iterator
from typing import Any

from approvals.core.calls import CALL_KINDS
from approvals.core.same_call import twins_of
from approvals.models import ApprovalRequest, Kind
from approvals.policy.facts import CallFacts, same_tool
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.lenient import identifier
from sessions.domain.rows import AGENTS_SDK
from sessions.projections.aliases import aliases_of
from sessions.projections.contents import with_content
from sessions.projections.models import Item, Session


def with_session(facts: CallFacts, session: Session | None) -> CallFacts:
    if session is None:
        return facts
    known, agent = session.facts, None if session.row.agent_facts.is_stand_in else session.agent
    has_none = bool(session.agent and known.metadata_reported)
    return facts.including(agent=agent, metadata=known.metadata or ({} if has_none else None))


def with_askers(facts: CallFacts, request: ApprovalRequest) -> CallFacts:
    for asker in request.askers:
        facts = facts.including(asker["tool"], asker["agent"], asker["metadata"])
    return facts


def recorded_facts(items: Iterable[Item]) -> Iterator[tuple[Item, CallFacts]]:
    """Yield each of the items that is a call, with its facts."""
    callers: dict[int, dict[str, str]] = {}
    for item in with_content(items):
        if not (call := item.call).tool:
            continue
        if (session := item.session).pk not in callers:
            callers[session.pk] = _agent_names(session)
        turn = item.turn if callers[session.pk] else None
        # Work that no span places is filed under its task's id, with a stand-in name.
        caller = callers[session.pk].get(turn.subagent_key) if turn and turn.subagent_key != turn.task_key else None
        facts = CallFacts(call.arguments).including(agent=caller)
        facts = facts.including_captured(identifier(call.qualified_tool), is_function=item.kind == "function")
        yield item, with_session(facts, session)


def _agent_names(session: Session) -> dict[str, str]:
    """Return subagents' names by key.

    Only the Agents SDK's are the names of agents. The Agents API gives its subagents nicknames.
    """
    return dict(session.subagents.values_list("key", "name")) if session.runtime == AGENTS_SDK else {}


def request_facts(request: ApprovalRequest, arguments: Any) -> CallFacts:
    return with_other_sources(with_askers(CallFacts(arguments), request), request)


def with_other_sources(facts: CallFacts, request: ApprovalRequest) -> CallFacts:
    """Add what is known of the request's call from anywhere but the request itself."""
    twins = list(twins_of(request))
    for twin in twins:
        facts = with_askers(facts, twin)
    sessions, tools = _sessions_named_by([request, *twins]), list[tuple[str, bool]]()
    items = Item.objects.filter(call_id=request.call_id, kind__in=CALL_KINDS).exclude(call_id="")
    if is_provider_call_id(request.call_id):
        items = items.filter(session__project=request.project_id)
    else:
        items = items.filter(session__in=sessions)
    for _, recorded in recorded_facts(items.select_related("session", "turn")):
        tools += [(tool, tool in recorded.functions) for tool in recorded.tools]
        for call in recorded.readings([""]):
            facts = facts.including(agent=call.agent, metadata=call.metadata)
    for session in sessions:
        facts = with_session(facts, session)
        waiting = session.facts.required_actions or ()
        tools += [(action.tool, action.kind == Kind.FUNCTION) for action in waiting if action.id == request.call_id]
    for tool, is_function in tools:
        if same_tool(tool, request.tool):
            facts = facts.including_captured(tool, is_function=is_function)
    return facts


def _sessions_named_by(requests: list[ApprovalRequest]) -> list[Session]:
    project, keys = requests[0].project, {asker["session_id"] for request in requests for asker in request.askers}
    own = aliases_of(project, keys)
    return list(project.sessions.filter(key__in=[own.get(key, key) for key in keys]).order_by("pk"))
