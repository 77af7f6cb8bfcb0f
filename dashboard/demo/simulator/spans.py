"""The OTLP spans of one agent's turn. Their attributes follow what consumers of real traces have reported."""

from typing import Any

from dashboard.demo.simulator.session import SimulatedSession
from sessions.domain.exact_json import Json
from sessions.domain.usage import Usage

_USAGE_NAMES = ("input_tokens", "cache_read.input_tokens", "output_tokens", "reasoning.output_tokens")
_TOOLS = ("command_execution", "function_call", "mcp_call", "web_search_call")


class Spans:
    def __init__(self, session: SimulatedSession, turn: Json, model: str, parent: "Spans | None") -> None:
        self.session, self.turn, self.model, self.parent = session, turn, model, parent
        self.root_id: str = parent.root_id if parent else turn["id"]
        self.id, self.began = turn["id"][-16:], session.clock()

    def add_item(self, item: Json, began: float) -> None:
        if item["type"] in _TOOLS:
            name = item.get("name", item["type"])
            attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": item["id"]}
            self._add(f"execute_tool {name}", item["id"][-16:], self.id, began, attributes)

    def end_turn(self, own: Usage, total: Usage) -> None:
        attributes: Json = {"gen_ai.request.model": self.model}
        attributes |= {f"gen_ai.usage.{name}": count for name, count in zip(_USAGE_NAMES, own, strict=True)}
        if self.parent:
            attributes["openai.managed_agents.subagent.id"] = self.turn["subagent_id"]
        else:
            totals = zip(_USAGE_NAMES, total, strict=True)
            attributes |= {f"openai.managed_agents.usage.total.{name}": count for name, count in totals}
        self._add("invoke_agent", self.id, self.parent.id if self.parent else "", self.began, attributes)

    def _add(self, name: str, span_id: str, parent_id: str, began: float, attributes: Json) -> None:
        attributes |= {
            "gen_ai.operation.name": name.partition(" ")[0],
            "openai.managed_agents.session.id": self.session.id,
            "openai.managed_agents.turn.id": self.turn["id"],
        }
        span = {
            "traceId": self.root_id[-24:].zfill(32),
            "spanId": span_id,
            "parentSpanId": parent_id,
            "name": name,
            "startTimeUnixNano": str(round(began * 1000) * 10**6),
            "endTimeUnixNano": str(round(self.session.clock() * 1000) * 10**6),
            "attributes": otlp_attributes(attributes),
        }
        self.session.spans.setdefault(self.root_id, []).append(span)


def otlp_attributes(attributes: Json) -> list[Json]:
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value: Any) -> Json:
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}
