"""A response's items as policy knows them. Watchbill reads captured items under the same names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from watchbill_client import _exact
from watchbill_client._calls import Call, namespace_of
from watchbill_client._records import Json, mapping

BUILT_IN = {
    "shell_call": "shell",
    "local_shell_call": "shell",
    "apply_patch_call": "apply_patch",
    "computer_call": "computer",
}


def as_json(value: Any) -> Json:
    return dict(value) if isinstance(value, Mapping) else mapping(value.to_dict(mode="json", warnings=False))


def call_for(item: Json, about: Call) -> Call:
    """Return the call that an item makes, in the session that `about` describes."""
    tool = BUILT_IN.get(item["type"]) or item.get("name") or item["type"]
    if item["type"] == "mcp_approval_request":
        tool = f"{item['server_label']}/{tool}"
    call_id = item.get("call_id") or item["id"]
    return replace(about, call_id=call_id, tool=tool, namespace=namespace_of(item), arguments=arguments_of(item))


def arguments_of(item: Json) -> Any:
    action = mapping(item.get("action"))
    match item["type"]:
        case "function_call" | "mcp_approval_request":
            return item.get("arguments") or "{}"
        case "custom_tool_call":
            return {"input": item.get("input") or ""}
        case "shell_call":
            return {"command": "\n".join(action.get("commands") or []), "cwd": None}
        case "local_shell_call":
            return {"command": " ".join(action.get("command") or []), "cwd": action.get("working_directory")}
        case "apply_patch_call":
            # The Agents SDK also takes several operations in one call, and ones that move a file.
            operations = item.get("operations") or [mapping(item.get("operation"))]
            paths = [each[name] for each in operations for name in ("path", "move_to") if each.get(name)]
            return {"paths": paths, "diff": "\n".join(each.get("diff") or "" for each in operations)}
        case "computer_call":
            return {"actions": item.get("actions") or ([action] if action else [])}
    return {name: value for name, value in item.items() if name not in ("id", "call_id", "type", "status")}


def with_arguments(item: Json, arguments: Json) -> Json | None:
    """Return the item as if the model had given these arguments, or None if it cannot hold exactly them."""
    operation = {} if item.get("operations") else mapping(item.get("operation"))
    match item["type"], arguments:
        case "function_call", _:
            return item | {"arguments": _exact.dumps(arguments)}
        case "custom_tool_call", {"input": str(text)}:
            edited = item | {"input": text}
        case "shell_call", {"command": str(command)}:
            edited = item | {"action": item["action"] | {"commands": [command]}}
        case "apply_patch_call", {"paths": [str(path)], "diff": str(diff)} if operation:
            edited = item | {"operation": operation | {"path": path} | ({"diff": diff} if "diff" in operation else {})}
        case _:
            return None
    return edited if arguments_of(edited) == arguments else None
