"""The Agents SDK: its traces and spans as facts.

A trace is a task, an agent is a subagent, and a model call is a turn. A span names only its parent, so the client adds
a `watchbill` object that says whose work it is. Without one, a span's work goes to the task as a whole.
"""

from collections.abc import Iterator
from typing import Any

from sessions.domain import exact_json, times
from sessions.domain.exact_json import Json
from sessions.domain.facts import MAX_TOKENS, Fact, ItemSeen, SessionSeen, Stage, SubagentSeen, TurnSeen
from sessions.domain.lenient import digest, identifier, label, mapping, sequence, text, whole_number
from sessions.formats.agents_api import read_usage

_RUNTIME = {"runtime": "agents_sdk", "environment": {"type": "none"}}


def is_record(body: Json) -> bool:
    return body.get("object") in ("trace", "trace.span")


def read_facts(body: Json) -> Iterator[Fact]:
    if not identifier(body.get("id")):
        return
    if body.get("object") == "trace":
        yield from _trace(body)
    elif identifier(body.get("trace_id")):
        yield from _Span(body).facts()


def _trace(trace: Json) -> Iterator[Fact]:
    started_at, ended_at, error = _time(trace, "started_at"), _time(trace, "ended_at"), _error(trace)
    if not ended_at:
        status, session_status = "in_progress", "in_progress"
    elif trace.get("interrupted") and not error:
        status, session_status, ended_at = "waiting", "requires_action", None
    else:
        status, session_status = "failed" if error else "completed", "idle"
    # The workflow's name stands in until an agent is seen.
    yield SessionSeen("", {"status": None, "agent": {"name": trace.get("workflow_name")}}, Stage.ANNOUNCED)
    session = {"status": session_status, "metadata": mapping(trace.get("metadata")) or None, "last_active_at": ended_at}
    yield SessionSeen("", _RUNTIME | session, progress=status != "in_progress")
    turn = {"status": status, "created_at": started_at, "started_at": started_at, "completed_at": ended_at}
    stage = Stage.FINAL if ended_at else Stage.UNDER_WAY
    yield TurnSeen(identifier(trace["id"]), turn | {"error": error, "streamed": True}, stage, status != "in_progress")


class _Span:
    def __init__(self, span: Json) -> None:
        self.key, self.task = identifier(span["id"]), identifier(span["trace_id"])
        self.data, self.place = mapping(span.get("span_data")), mapping(span.get("watchbill"))
        self.started_at, self.ended_at, self.error = _time(span, "started_at"), _time(span, "ended_at"), _error(span)
        self.agent = identifier(self.place.get("agent_id"))
        self.turn = identifier(self.place.get("request_id")) or self.task
        """The model call that led to this span."""

    def facts(self) -> Iterator[Fact]:
        yield SessionSeen("", _RUNTIME | {"status": None}, Stage.ANNOUNCED)
        yield TurnSeen(self.task, {"status": "in_progress"}, Stage.ANNOUNCED)
        match self.data.get("type"):
            case "agent":
                yield from self._agent()
            case "response" | "generation":
                yield from self._request()
            case "function":
                yield from self._function()
            case "handoff":
                yield self._handoff()
            case "guardrail":
                yield from self._guardrail()

    def _agent(self) -> Iterator[Fact]:
        key = self.agent or self.key
        fields = {
            "name": text(self.data.get("name")) or None,
            "status": "closed" if self.ended_at else "active",
            "parent_id": identifier(self.place.get("parent_agent_id")) or None,
            "opened_at": self.started_at if key == self.key else None,
            "closed_at": self.ended_at,
        }
        yield SubagentSeen(key, fields, progress=bool(self.ended_at))
        if self.error and self.place.get("nested"):
            yield self._turn(key, {})

    def _request(self) -> Iterator[Fact]:
        model, tier, usage = label(self.data.get("model")), label(self.data.get("service_tier")), self.data.get("usage")
        priced = {"model": model or None, "tier": tier or None, "usage": read_usage(usage)}
        # A call that failed with no usage was not billed, and must not leave its task's cost incomplete.
        billed = priced["usage"] is not None or not self.error
        agent = self.agent or self.task
        if not self.agent:
            yield SubagentSeen(agent, {"name": "Agents"})
        yield self._turn(agent, priced | {"is_request": True, "cache_writes": _cache_writes(usage)} if billed else {})
        if model and text(self.place.get("agent")) and self.place["agent"] == self.place.get("first_agent"):
            described = {"name": self.place["agent"], "model": model, "service_tier": tier or None}
            yield SessionSeen("", {"status": None, "agent": described})
        if self.data["type"] == "response":
            yield from self._input(sequence(self.data.get("input")))
        else:  # A chat completion's input is the whole history.
            yield from self._input(
                [m for m in sequence(self.data.get("input"))[-1:] if mapping(m).get("role") == "user"]
            )
        for index, item in enumerate(map(mapping, sequence(self.data.get("output")))):
            if "type" in item or text(item.get("content")):
                key = identifier(item.get("id")) or f"{self.key}_{index}"
                fields = {"type": "message"} | item | {"turn_id": self.key}
                yield ItemSeen(key, fields, Stage.FINAL, streamed=True, output_index=index)

    def _input(self, items: list[Any]) -> Iterator[Fact]:
        for item in map(mapping, items):
            if item.get("role") == "user":
                turn = self.key if self.place.get("nested") else self.task
                key = f"input_{digest(turn + exact_json.canonical(item.get('content'))).hex()[:24]}"
                yield ItemSeen(key, item | {"type": "message", "turn_id": turn}, Stage.FINAL)
            elif call_id := identifier(item.get("call_id")):
                # The tool's own span says more, and outranks this.
                fields = item | {"turn_id": identifier(item.get("turn_id")) or self.key}
                yield ItemSeen(identifier(f"output_{call_id}"), fields, Stage.UNDER_WAY)

    def _function(self) -> Iterator[Fact]:
        call_id, output = identifier(self.place.get("call_id")), self.data.get("output")
        if not call_id:
            yield from self._call(self.data.get("name"), self.data.get("input"), output, self.error)
        # A span with neither is a call that paused for approval.
        elif self.place.get("call_type") == "function_call" and (output is not None or self.error):
            yield self._result(call_id, output, self.error)

    def _handoff(self) -> Fact:
        sender, recipient = (text(self.data.get(name)) or "an agent" for name in ("from_agent", "to_agent"))
        fields = {"sender_agent_id": sender, "recipient_agent_id": recipient, "status": self._status}
        return self._item(self.key, "agent_message", content=f"{sender} handed off to {recipient}.", **fields)

    def _guardrail(self) -> Iterator[Fact]:
        error = "The guardrail's tripwire was triggered." if self.data.get("triggered") else self.error
        return self._call(f"guardrail:{text(self.data.get('name'))}", None, None if error else "Passed.", error)

    def _call(self, name: Any, arguments: Any, output: Any, error: str | None) -> Iterator[Fact]:
        call = self._item(self.key, "function_call", name=name, arguments=arguments, call_id=self.key)
        call.streamed, call.output_index = True, 0
        yield call
        yield self._result(self.key, output, error)

    def _result(self, call_id: str, output: Any, error: str | None) -> Fact:
        key = identifier(f"output_{call_id}")
        return self._item(key, "function_call_output", call_id=call_id, output=output, error=error)

    def _item(self, key: str, kind: str, **fields: Any) -> ItemSeen:
        return ItemSeen(key, {"type": kind, "turn_id": self.turn, **fields}, Stage.FINAL)

    def _turn(self, agent: str, fields: Json) -> Fact:
        span = {"created_at": self.started_at, "started_at": self.started_at, "completed_at": self.ended_at}
        state = {"status": self._status, "error": self.error, "streamed": True}
        return TurnSeen(self.key, fields | span | state | {"subagent_id": agent, "task_id": self.task}, Stage.FINAL)

    @property
    def _status(self) -> str:
        return "failed" if self.error else "completed"


def _cache_writes(usage: Any) -> list[int]:
    details = mapping(mapping(usage).get("input_tokens_details"))
    total = whole_number(details.get("cache_write_tokens"), MAX_TOKENS) or 0
    long = min(
        total, whole_number(mapping(details.get("cache_write_tokens_details")).get("ttl_12h_tokens"), MAX_TOKENS) or 0
    )
    return [total - long, long]


def _time(body: Json, name: str) -> int | None:
    try:
        return times.parse(body.get(name))[0]
    except (ValueError, OverflowError):
        return None


def _error(body: Json) -> str | None:
    error = mapping(body.get("error"))
    message, detail = text(error.get("message")), mapping(error.get("data"))
    cause = text(detail.get("error")) or text(detail.get("guardrail"))
    return (f"{message}: {cause}" if message and cause else message or "No cause was given.") if error else None
