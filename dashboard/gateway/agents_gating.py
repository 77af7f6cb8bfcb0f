"""What an application may see of a session of the Agents API, and send to it. These run on a database thread."""

from typing import NamedTuple

from approvals.core import gateway_actions
from approvals.core.gateway_actions import Visibility
from approvals.core.gateway_calls import request_for
from approvals.models import RELEASED, ApprovalRequest, Kind
from approvals.policy.rules import Call
from dashboard.gateway.admission import Admitted
from dashboard.gateway.caller import Caller
from dashboard.gateway.calls import note_of_edit
from dashboard.gateway.errors import CallerGone, GatewayError, session_erased
from dashboard.gateway.revocation import require_unrevoked_key
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, label, mapping, sequence, text
from sessions.domain.steps import qualified
from sessions.formats.agents_api import required_actions
from sessions.formats.openai_common import REWRITTEN
from sessions.projections.models import Session

TOOL_RESULT = "agent.session.input.tool_result"
_REFUSALS = ({"decision": "deny"}, {"decision": "cancel"}, {"action": "cancel"})


class GatedEntry(NamedTuple):
    shown: Json | None
    """The entry as the application is to see it, if at all."""
    is_awaited: bool = False
    request: ApprovalRequest | None = None
    impasse: GatewayError | None = None
    """For an application that waits for this call, which it will never be shown and which nobody will answer."""


def call_id_of(entry: Json) -> str:
    """Return the id of the call in an item or a required action.

    It is empty for one that asks the application to run or approve nothing.
    """
    unnamed = (entry.get("id") or "unnamed") if entry.get("type") == "function_call" else ""
    return identifier(entry.get("call_id") or entry.get("request_id") or unnamed)


class SessionGate:
    def __init__(self, admitted: Admitted, caller: Caller, session_id: str) -> None:
        self._admitted, self._caller, self._session_id = admitted, caller, session_id

    def judge(self, entry: Json, *, is_pending: bool) -> GatedEntry:
        """Decide how an item or a required action is shown. To show a pending call is to claim it."""
        if not (call_id := call_id_of(entry)):
            return GatedEntry(entry)
        if self._caller.is_gone:
            raise CallerGone
        require_unrevoked_key(self._admitted)
        session = self._admitted.project.sessions.get(key=self._session_id)
        if session.erased_at:
            return GatedEntry(None, impasse=session_erased(session.key))
        visibility = self._visibility(session, entry, call_id, is_pending)
        if visibility.conflict:
            said = f"The call {call_id} cannot be judged, so its turn must be cancelled. {visibility.conflict}"
            return GatedEntry(None, impasse=GatewayError(409, "call_conflict", said))
        if not visibility.is_shown:
            return GatedEntry(None, visibility.is_awaited, visibility.request)
        require_unrevoked_key(self._admitted)  # Again, since the claim may have waited for the session's lock.
        if not visibility.is_edited:
            return GatedEntry(entry)
        as_text, arguments = isinstance(entry.get("arguments"), str), visibility.arguments
        arguments = exact_json.dumps(arguments) if as_text and not isinstance(arguments, str) else arguments
        return GatedEntry(entry | {"arguments": arguments, REWRITTEN: True} if "arguments" in entry else None)

    def is_kept_back(self, action: Json) -> bool:
        """Whether a pending call has yet to be shown to anyone. It claims nothing."""
        past = self.judge(action, is_pending=False)
        return past.is_awaited or (past.shown is None and past.request is None)

    def shown_session(self, session: Json, *, is_polled: bool = False) -> Json:
        """Return the session as the application may see it.

        Only a poll fails at an impasse, and only once it has no other call to be shown.
        """
        judged = [self.judge(mapping(action), is_pending=True) for action in sequence(session.get("required_actions"))]
        impasse = next((each.impasse for each in judged if each.impasse), None)
        if is_polled and impasse and not any(each.shown for each in judged):
            raise impasse
        return with_actions(session, [each.shown for each in judged])

    def shown_items(self, items: list[Json]) -> list[Json]:
        judged = (self.judge(item, is_pending=item.get("status") == "in_progress") for item in items)
        return [each.shown for each in judged if each.shown is not None]

    def as_sent(self, event: Json) -> Json:
        """Return an input event as the upstream gets it."""
        if not (call_id := call_id_of(event)):
            return event
        if not (request := request_for(self._admitted.project, self._session_id, call_id)):
            return event
        if request.kind != Kind.FUNCTION and not _is_refusal(mapping(event.get("response"))):
            raise GatewayError(403, "decided_by_policy", "The policy covers this request, so Watchbill answers it.")
        is_edited = event.get("type") == TOOL_RESULT and request.revision and request.status in RELEASED
        return _with_note(event, note_of_edit(request.arguments)) if is_edited else event

    def _visibility(self, session: Session, entry: Json, call_id: str, is_pending: bool) -> Visibility:
        admitted, kind, turn_id = self._admitted, text(entry.get("type")), identifier(entry.get("turn_id"))
        if kind.endswith("_output"):
            return gateway_actions.show_result(session, call_id)
        if (action := next(required_actions([entry]), None)) and action.kind != Kind.FUNCTION:
            return gateway_actions.show_approval_request(session, action)
        is_readable = kind == "function_call" and bool(text(entry.get("name")))
        call = self._as_policy_sees(entry, session, is_readable)
        if not is_pending:
            return gateway_actions.show_past_call(session, turn_id, call_id, call, is_readable=is_readable)
        requested_by = session.facts.requested_by or admitted.requested_by
        return gateway_actions.show_pending_call(
            session, turn_id, call_id, call, by=admitted.key.actor, requested_by=requested_by, is_readable=is_readable
        )

    def _as_policy_sees(self, entry: Json, session: Session, is_readable: bool) -> Call:
        """Make the call that the policy judges.

        A reader's headers add to what the session has, and cannot replace it.
        """
        metadata = self._admitted.metadata | (session.facts.metadata or {})
        tool = qualified(text(entry.get("namespace")), entry["name"]) if is_readable else entry.get("type")
        agent = label(metadata.get("agent")) or session.agent or None
        return Call(identifier(tool) or "unknown", entry.get("arguments", entry), agent, metadata or None)


def with_actions(session: Json, shown: list[Json | None]) -> Json:
    """Return the session with only the actions that are shown.

    While all that it waits for is hidden, a session reads as in progress.
    """
    if shown == sequence(session.get("required_actions")):
        return session
    actions = [action for action in shown if action is not None]
    status = "in_progress" if not actions and session.get("status") == "requires_action" else session.get("status")
    return session | {"required_actions": actions, "status": status, REWRITTEN: True}


def _is_refusal(response: Json) -> bool:
    return {name: value for name, value in response.items() if name != "type"} in _REFUSALS


def _with_note(result: Json, note: str) -> Json:
    field = "output" if result.get("success") else "error"
    if isinstance(said := result.get(field), list):
        return result | {field: [{"type": "input_text", "text": note}, *said]}
    return result | {field: f"{note}\n\n{text(said)}".strip()}
