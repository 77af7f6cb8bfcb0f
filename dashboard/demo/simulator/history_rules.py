"""The histories that the real services refuse."""

from itertools import pairwise

from dashboard.demo.simulator.service import ApiError
from sessions.domain.exact_json import Json


def check_items(items: list[Json], successors: dict[str, str]) -> None:
    """`successors` has, for each reasoning item that the model made, the id of the item that followed it."""
    waiting = dict[str, Json]()
    for item in items:
        kind = item.get("type", "message")
        if kind.endswith(("_output", "_response")):
            answered = item.get("call_id") or item.get("approval_request_id") or item.get("id", "")
            if not waiting.pop(answered, None):
                raise _refused(f"No tool call found for function call output with call_id {answered}.")
        elif kind == "mcp_approval_request" or (kind.endswith("_call") and item.get("call_id")):
            waiting[item.get("call_id") or item["id"]] = item
    for call_id, call in waiting.items():
        if not call.get("async"):
            raise _refused(f"No tool output found for function call {call_id}.")
    for item, following in pairwise([*items, {}]):
        successor = successors.get(item.get("id", ""))
        if successor and following.get("id", following and successor) != successor:
            raise _refused(f"Item '{item['id']}' of type 'reasoning' was provided without its required following item.")


def check_messages(messages: list[Json]) -> None:
    waiting = set[str]()
    for message in [*messages, {"role": "user"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise _refused("Messages with role 'tool' must be a response to a preceding message with 'tool_calls'.")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise _refused(f"These tool_call_ids did not have response messages: {', '.join(sorted(waiting))}")
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}


def _refused(message: str) -> ApiError:
    return ApiError(400, "invalid_request_error", message)
