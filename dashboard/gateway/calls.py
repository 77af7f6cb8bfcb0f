"""A model's calls as policy knows them, and what the model is told of those that the application never sees."""

from dataclasses import dataclass, field
from typing import Any

from sessions.domain import exact_json
from sessions.domain.exact_json import Json, parsed
from sessions.domain.lenient import identifier, mapping, text
from sessions.domain.steps import ToolCall, qualified
from sessions.formats.openai_items import read_step
from sessions.formats.response_objects import awaits_the_application, is_unknown_call

MCP = "mcp_approval_request"
_BLANK_IMAGE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


@dataclass(frozen=True)
class ProposedCall:
    item: Json = field(compare=False)
    """As the Responses API writes it."""
    call_id: str
    tool: str
    """Empty if the call cannot be read."""
    arguments: Any


@dataclass
class Decision:
    call: ProposedCall
    shown: Json | None = None
    """The item as the application is to see it, if at all."""
    answers: list[Json] = field(default_factory=list)
    """Otherwise, what the gateway tells the model in its place."""
    is_refusal: bool = False

    @property
    def note(self) -> str:
        if not (self.shown and (ran := call_in(self.shown))) or ran.arguments == self.call.arguments:
            return ""
        return note_of_edit(ran.arguments)


def note_of_edit(arguments: Any) -> str:
    return f"A reviewer edited this call. It ran with these arguments: {exact_json.dumps(parsed(arguments))}"


def needs_another_round(decisions: list[Decision]) -> bool:
    """Whether the model is waiting for answers, and the application has no call to answer."""
    return bool(decisions) and not any(each.shown for each in decisions)


def answers_in(decisions: list[Decision]) -> dict[str, list[Json]]:
    return {each.call.call_id: each.answers for each in decisions}


def call_in(item: Json) -> ProposedCall | None:
    """Return an item's call, or None unless it is the application's to run."""
    if not (awaits_the_application([item]) or (is_unknown_call(item) and item.get("call_id"))):
        return None
    call_id, step = text(item.get("call_id")) or text(item.get("id")), read_step(item)
    if item["type"] == MCP:
        tool = f"{text(item.get('server_label'))}/{text(item.get('name'))}"
        return ProposedCall(item, call_id, identifier(tool), item.get("arguments") or "{}")
    if item["type"] == "function_call":
        tool = text(item.get("name")) and qualified(text(item.get("namespace")), item["name"])
        return ProposedCall(item, call_id, identifier(tool), item.get("arguments") or "{}")
    if isinstance(step, ToolCall) and step.tool:
        return ProposedCall(item, call_id, identifier(step.qualified_tool), step.arguments)
    return ProposedCall(item, call_id, "", item)


def with_arguments(call: ProposedCall, arguments: Any) -> Json | None:
    """Return the item as if the model had given these arguments, or None if it cannot hold exactly them."""
    item, given = call.item, mapping(arguments)
    if item["type"] == "function_call":
        return item | {"arguments": arguments if isinstance(arguments, str) else exact_json.dumps(arguments)}
    changes: Json = {}
    match item["type"], given:
        case "custom_tool_call", {"input": str(written)}:
            changes = {"input": written}
        case "shell_call", {"command": str(command)} if arguments != call.arguments:
            changes = {"action": mapping(item.get("action")) | {"commands": [command]}}
        case "apply_patch_call", {"paths": [str(path)], "diff": str(diff)} if arguments != call.arguments:
            changes = {"operation": mapping(item.get("operation")) | {"path": path} | ({"diff": diff} if diff else {})}
        case "computer_call", {"actions": [*actions]} if "actions" in item:
            changes = {"actions": actions}
    edited = call_in(item | changes)
    return item | changes if edited and parsed(edited.arguments) == parsed(arguments) else None


def refusal_of(call: ProposedCall, reason: str) -> Decision:
    kind, more = call.item["type"], []
    answer: Json = {"type": f"{kind}_output", "call_id": call.call_id, "output": reason}
    answer |= {"caller": call.item["caller"]} if call.item.get("caller") else {}
    match kind:
        case "mcp_approval_request":
            answer = mcp_answer(call, approve=False) | {"reason": reason}
        case "shell_call":
            answer["output"] = [{"stdout": "", "stderr": reason, "outcome": {"type": "exit", "exit_code": 1}}]
        case "local_shell_call":
            answer["id"] = call.call_id
        case "apply_patch_call":
            answer["status"] = "failed"
        case "computer_call":  # These two have no place for words.
            answer["output"] = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{_BLANK_IMAGE}"}
            more = [instruction(f"The screenshot for {call.call_id} is a blank placeholder. {reason}")]
        case "tool_search_call":
            answer = {"type": "tool_search_output", "call_id": call.call_id, "execution": "client", "tools": []}
            more = [instruction(f"The search {call.call_id} was not made. {reason}")]
    return Decision(call, answers=[answer, *more], is_refusal=True)


def mcp_answer(call: ProposedCall, *, approve: bool) -> Json:
    return {"type": "mcp_approval_response", "approval_request_id": call.call_id, "approve": approve}


def instruction(words: str) -> Json:
    return {"type": "message", "role": "developer", "content": words}
