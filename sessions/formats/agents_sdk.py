"""The Agents SDK: its traces and spans as facts.

A trace is a task, an agent is a subagent, and a model call is a turn. A span names only its parent, so the client adds
a `watchbill` object that says whose work it is. Without one, a span's work goes to the task as a whole.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sessions.domain import exact_json, times
from sessions.domain.exact_json import Json
from sessions.domain.facts import (
    Fact,
    ItemObserved,
    ModelRequest,
    SessionFacts,
    SessionObserved,
    Stage,
    SubagentFacts,
    SubagentObserved,
    TurnFacts,
    TurnObserved,
)
from sessions.domain.lenient import digest, identifier, label, mapping, sequence, text
from sessions.domain.records import Record
from sessions.domain.rows import AGENTS_SDK
from sessions.formats.base import Format, History
from sessions.formats.openai_common import observed_item, read_agent, read_cache_writes, read_environment, read_usage

_SESSION = SessionFacts(environment=read_environment({"type": "none"}))


def read_facts(record: Record) -> Iterator[Fact]:
    body = record.body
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
    workflow = replace(read_agent({"name": trace.get("workflow_name")}), is_stand_in=True)
    yield SessionObserved(SessionFacts(agent=workflow), stage=Stage.ANNOUNCED)
    metadata, progress = mapping(trace.get("metadata")) or None, int(status != "in_progress")
    session = replace(
        _SESSION, status=session_status, last_active_at=ended_at, metadata=metadata, metadata_reported=True
    )
    yield SessionObserved(session, progress=progress)
    turn = TurnFacts(
        status=status, error=error, created_at=started_at, started_at=started_at, completed_at=ended_at, streamed=True
    )
    stage = Stage.FINAL if ended_at else Stage.UNDER_WAY
    yield TurnObserved(identifier(trace["id"]), turn, stage=stage, progress=progress)


class _Span:
    def __init__(self, span: Json) -> None:
        self.key, self.task = identifier(span["id"]), identifier(span["trace_id"])
        self.data, self.place = mapping(span.get("span_data")), mapping(span.get("watchbill"))
        self.started_at, self.ended_at, self.error = _time(span, "started_at"), _time(span, "ended_at"), _error(span)
        self.agent = identifier(self.place.get("agent_id"))
        self.turn = identifier(self.place.get("request_id")) or self.task
        """The model call that led to this span."""

    def facts(self) -> Iterator[Fact]:
        yield SessionObserved(_SESSION, stage=Stage.ANNOUNCED)
        yield TurnObserved(self.task, TurnFacts(status="in_progress"), stage=Stage.ANNOUNCED)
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
        facts = SubagentFacts(
            name=text(self.data.get("name")) or None,
            status="closed" if self.ended_at else "active",
            parent_id=identifier(self.place.get("parent_agent_id")) or None,
            opened_at=self.started_at if key == self.key else None,
            closed_at=self.ended_at,
        )
        yield SubagentObserved(key, facts, progress=int(bool(self.ended_at)))
        if self.error and self.place.get("nested"):
            yield self._turn(key, None)

    def _request(self) -> Iterator[Fact]:
        model, tier = label(self.data.get("model")) or None, label(self.data.get("service_tier")) or None
        usage, agent = self.data.get("usage"), self.agent or self.task
        request = ModelRequest(model=model, tier=tier, usage=read_usage(usage), cache_writes=read_cache_writes(usage))
        if not self.agent:
            yield SubagentObserved(agent, SubagentFacts(name="Agents"))
        # A call that failed with no usage was not billed, and must not leave its task's cost incomplete.
        yield self._turn(agent, request if request.usage or not self.error else None)
        if model and text(self.place.get("agent")) and self.place["agent"] == self.place.get("first_agent"):
            described = read_agent({"name": self.place["agent"], "model": model, "service_tier": tier})
            yield SessionObserved(SessionFacts(agent=described))
        given = sequence(self.data.get("input"))
        if self.data["type"] != "response":  # A chat completion's input is the whole history.
            given = [message for message in given[-1:] if mapping(message).get("role") == "user"]
        yield from self._input(given)
        for index, item in enumerate(map(mapping, sequence(self.data.get("output")))):
            if "type" in item or text(item.get("content")):
                key = identifier(item.get("id")) or f"{self.key}_{index}"
                fields = {"type": "message"} | item | {"turn_id": self.key}
                yield observed_item(key, fields, Stage.FINAL, streamed=True, output_index=index)

    def _input(self, items: list[Any]) -> Iterator[Fact]:
        for item in map(mapping, items):
            if item.get("role") == "user":
                turn = self.key if self.place.get("nested") else self.task
                key = f"input_{digest(turn + exact_json.canonical(item.get('content'))).hex()[:24]}"
                yield observed_item(key, item | {"type": "message", "turn_id": turn}, Stage.FINAL)
            elif call_id := identifier(item.get("call_id")):
                # The tool's own span says more, and outranks this.
                fields = item | {"turn_id": identifier(item.get("turn_id")) or self.key}
                yield observed_item(identifier(f"output_{call_id}"), fields, Stage.UNDER_WAY)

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
        yield replace(call, streamed=True, output_index=0)
        yield self._result(self.key, output, error)

    def _result(self, call_id: str, output: Any, error: str | None) -> Fact:
        key = identifier(f"output_{call_id}")
        return self._item(key, "function_call_output", call_id=call_id, output=output, error=error)

    def _item(self, key: str, kind: str, **fields: Any) -> ItemObserved:
        return observed_item(key, {"type": kind, "turn_id": self.turn, **fields}, Stage.FINAL)

    def _turn(self, agent: str, request: ModelRequest | None) -> Fact:
        facts = TurnFacts(
            status=self._status,
            error=self.error,
            created_at=self.started_at,
            started_at=self.started_at,
            completed_at=self.ended_at,
            subagent_id=agent,
            task_id=self.task,
            request=request,
            streamed=True,
        )
        return TurnObserved(self.key, facts, stage=Stage.FINAL)

    @property
    def _status(self) -> str:
        return "failed" if self.error else "completed"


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


def _history(body: Json) -> History | None:
    data = mapping(body.get("span_data"))
    given = sequence(data.get("input")) if data.get("type") == "generation" else []
    return History(("span_data", "input"), len(given) - 1) if given else None


FORMAT = Format(
    name=AGENTS_SDK,
    title="Agents SDK",
    recognises=lambda body: body.get("object") in ("trace", "trace.span"),
    facts=read_facts,
    session_of=lambda body: text(body.get("session_id")),
    fallback_session=lambda body: text(body.get("trace_id")) or text(body.get("id")),
    history=_history,
)
