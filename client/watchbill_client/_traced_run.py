"""What the spans of one Agents SDK trace have in common, and no single span says."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from watchbill_client._chains import SESSION_ID
from watchbill_client._items import BUILT_IN, arguments_of
from watchbill_client._omitted_details import OmittedDetails
from watchbill_client._records import Json, mapping, parse

_CALLS = ("function_call", "custom_tool_call", "mcp_approval_request", *BUILT_IN)
_PRICED_TOOLS = ("web_search", "image_generation", "code_interpreter", "shell")
_KEPT = ("model", "service_tier", "usage", "status", "incomplete_details", "tool_usage", "tools", "response_id")


class _Scope(NamedTuple):
    agent_id: str | None = None
    agent: str | None = None
    parent_agent_id: str | None = None
    nested: bool = False
    """Under a tool or a guardrail, so that its input is not the user's and its failure is not the run's."""


class _Pending(NamedTuple):
    item: Json
    request_id: str
    agent_id: str | None


def session_of(trace_id: str, group_id: str | None) -> str:
    name = str(group_id or trace_id)
    if SESSION_ID.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]
    return f"group_{re.sub(r'[^A-Za-z0-9]+', '-', name)[:80]}-{digest}"


def iso_now() -> str:
    return datetime.now(UTC).isoformat()


@dataclass
class TracedRun:
    trace: Json
    started_at: str | None
    """None for a run that another process began."""
    open: bool
    error: Json | None = None
    first_agent: str | None = None
    scopes: dict[str, _Scope] = field(default_factory=dict)
    """Of the spans that are open."""
    _agent_ids: dict[tuple[str | None, str], str] = field(default_factory=dict)
    _requests: dict[str | None, str] = field(default_factory=dict)
    _pending: dict[str, _Pending] = field(default_factory=dict)
    _answered: dict[str, str] = field(default_factory=dict)

    @property
    def session_id(self) -> str:
        return session_of(self.trace["id"], self.trace.get("group_id"))

    def export(self) -> Json:
        ending = {"ended_at": iso_now(), "error": self.error, "interrupted": bool(self._pending) and not self.error}
        return self.trace | {"started_at": self.started_at} | ({} if self.open else ending)

    def enter(self, span: Json) -> None:
        data, scope = span["span_data"], self.scopes.get(span["parent_id"], _Scope())
        if data["type"] == "agent":
            # An agent has a new span each time that it resumes, and is still one agent.
            agent_id = self._agent_ids.setdefault((scope.agent_id, data["name"]), span["id"])
            scope = _Scope(agent_id, data["name"], scope.agent_id, scope.nested or bool(scope.agent_id))
            if not scope.nested:
                self.first_agent, self.error = self.first_agent or data["name"], None
        elif data["type"] in ("function", "guardrail"):
            scope = scope._replace(nested=True)
        self.scopes[span["id"]] = scope

    def place(self, span: Json) -> Json:
        scope = self.scopes.get(span["id"], _Scope())
        return scope._asdict() | {"first_agent": self.first_agent, "request_id": self._requests.get(scope.agent_id)}

    def leave(self, span: Json, details: Any, omitted: OmittedDetails) -> Json:
        """Close a span, and return the span as Watchbill is sent it.

        `details` is the SDK's own object, which holds more than its export.
        """
        data, place = span["span_data"], self.place(span)
        self.scopes.pop(span["id"], None)
        if data["type"] in ("response", "generation"):
            self._requests[place["agent_id"]] = span["id"]
            if not place["nested"]:
                self.error = span["error"]  # It ends the run, unless a retry succeeds.
        if data["type"] == "response":
            response = details.response.to_dict(mode="json", warnings=False) if details.response else None
            data = data | self._exchange(details.input, response, span["id"], place["agent_id"])
            data |= _for_pricing(response or omitted.response(span["error"]))
        elif data["type"] == "function":
            ran = bool(span["error"]) or data["output"] is not None
            place |= self._call_of(data, place["agent_id"], omitted.call_id, ran=ran)
        elif data["type"] == "handoff":
            self._settle(place["agent_id"])
        elif span["error"] and not place["nested"] and (data["type"] == "agent" or _is_the_sdks(data)):
            self.error = self.error or span["error"]
        return span | {"span_data": data, "watchbill": place}

    def _exchange(self, history: Any, response: Json | None, request_id: str, agent_id: str | None) -> Json:
        self._settle(agent_id)
        given = [item | {"turn_id": self._answered.pop(item.get("call_id", ""), None)} for item in _new_input(history)]
        if response is None:
            return {"input": given}
        output = response.get("output") or []
        hosted = {item.get("call_id") for item in output if item["type"].endswith("_output")}
        for item in output:
            if item["type"] in _CALLS and item.get("call_id", "") not in hosted:
                self._pending[item.get("call_id") or item["id"]] = _Pending(item, request_id, agent_id)
        return {"input": given, "output": output}

    def _call_of(self, data: Json, agent_id: str | None, named: str, *, ran: bool) -> Json:
        """Find the call that a span ran.

        Only a function's span names its call. Another is matched by what was asked, or else by its tool.
        """
        own = {call_id: each.item for call_id, each in self._pending.items() if each.agent_id == agent_id}
        found = [named] if named else [call_id for call_id, item in own.items() if _is_call(item, data)]
        # A reviewer may have edited it.
        found = found or [call_id for call_id, item in own.items() if _is_for_tool(item, data["name"])]
        if not found or found[0] not in own:
            made_elsewhere = named and self.started_at is None and data["input"] is not None
            return {"call_id": named, "call_type": "function_call"} if made_elsewhere else {}
        item, request_id, _ = self._pending[call_id := found[0]]
        if ran:
            self._answered[call_id] = self._pending.pop(call_id).request_id
        return {"call_id": call_id, "call_type": item["type"], "request_id": request_id}

    def _settle(self, agent_id: str | None) -> None:
        """Mark an agent's calls as answered. An agent that has moved on waits for none of its calls."""
        for call_id in [call_id for call_id, each in self._pending.items() if each.agent_id == agent_id]:
            self._answered[call_id] = self._pending.pop(call_id).request_id


def _is_the_sdks(data: Json) -> bool:
    """Whether it is a task or turn span, which is exported as a custom one."""
    return "sdk_span_type" in mapping(data.get("data"))


def _for_pricing(response: Json) -> Json:
    tools = [tool for tool in response.get("tools") or [] if str(tool.get("type")).startswith(_PRICED_TOOLS)]
    known = response | {"tools": list(map(_without_contents, tools)), "response_id": response.get("id")}
    return {name: known[name] for name in _KEPT if known.get(name)}


def _without_contents(tool: Json) -> Json:
    """Drop a tool's mask and inline skills. They are large, and have no price."""
    return {
        name: _without_contents(value) if isinstance(value, dict) else value
        for name, value in tool.items()
        if name not in ("input_image_mask", "skills")
    }


def _is_for_tool(item: Json, name: str) -> bool:
    if item["type"] == "custom_tool_call":
        return name in (item.get("name"), f"{item.get('namespace')}.{item.get('name')}")
    return name == BUILT_IN.get(item["type"])


def _is_call(item: Json, data: Json) -> bool:
    asked = parse(b'{"input": %s}' % str(data["input"]).encode(errors="replace")).get("input")
    listed = [mapping(each) for each in (asked if isinstance(asked, list) else [asked])]
    match item["type"]:
        case "shell_call":
            return mapping(asked).get("commands") == mapping(item.get("action")).get("commands")
        case "apply_patch_call":
            return bool([each.get("path") for each in listed] == arguments_of(item)["paths"])
        case "custom_tool_call":
            return _is_for_tool(item, data["name"]) and data["input"] == item.get("input")
    return False


def _new_input(given: Any) -> list[Json]:
    """Return what follows the model's last item. The rest of a request repeats the history."""
    items = [{"role": "user", "content": given}] if isinstance(given, str) else [mapping(each) for each in given or []]
    start = len(items)
    while start and _is_from_application(items[start - 1]):
        start -= 1
    return list(json.loads(json.dumps(items[start:], default=str)))


def _is_from_application(item: Json) -> bool:
    # An item with an id is the service's own, such as the output of a hosted shell.
    answers = str(item.get("type")).endswith(("_output", "_response")) and not item.get("id")
    return answers or item.get("role") in ("user", "system", "developer")
