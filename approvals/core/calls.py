"""What identifies a call, and the calls that OpenAI is waiting on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.utils.crypto import salted_hmac

from approvals.models import ApprovalRequest, Kind
from approvals.policy.rules import BROWSER
from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, mapping, sequence, text
from sessions.formats.openai_items import parsed, qualified
from sessions.projections.models import Session

CALL_KINDS = ("function", "mcp", "command")


def digest_of(tool: str, arguments: Any) -> str:
    """Keyed, so that it cannot confirm a guess at arguments that have been erased."""
    return salted_hmac("watchbill.call", exact_json.canonical([tool, arguments]), algorithm="sha256").hexdigest()


def sessions_of(project: Project, requests: Iterable[ApprovalRequest]) -> dict[str, Session]:
    return {each.key: each for each in project.sessions.filter(key__in={each.session_id for each in requests})}


@dataclass
class RequiredAction:
    kind: Kind
    id: str
    turn_id: str
    tool: str
    arguments: Any
    reason: str = ""

    @property
    def nameless(self) -> bool:
        """OpenAI can ask about an MCP call without saying which tool it is."""
        return self.kind == Kind.MCP and self.tool.endswith("/")


def required_actions(listed: Any) -> Iterator[RequiredAction]:
    for action in map(mapping, sequence(listed)):
        if (id := identifier(action.get("call_id") or action.get("request_id"))) and (what := _describe(action)):
            kind, tool, arguments, reason = what
            yield RequiredAction(kind, id, identifier(action.get("turn_id")), identifier(tool), arguments, text(reason))


def _describe(action: Json) -> tuple[Kind, str, Any, Any] | None:
    request = mapping(action.get("request"))
    match request.get("type") or action.get("type"):
        case "function_call":
            tool = qualified(text(action.get("namespace")), text(action.get("name")))
            return Kind.FUNCTION, tool, parsed(action.get("arguments")), ""
        case "mcp_tool_call":
            tool = f"{text(request.get('server_label'))}/{text(request.get('name'))}"
            return Kind.MCP, tool, parsed(request.get("arguments")), request.get("message")
        case "browser_origin_access":
            return Kind.ORIGIN, BROWSER, {"origin": request.get("origin"), "sign_in": False}, request.get("reason")
        case "browser_authentication":
            asks_for = [mapping(each).get("label") for each in sequence(request.get("fields"))]
            arguments = {"origin": request.get("credential_origin"), "sign_in": True, "fields": asks_for}
            return Kind.SIGN_IN, BROWSER, arguments, request.get("reason")
    return None
