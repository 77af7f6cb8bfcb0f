"""Simulated history from an application that speaks OpenTelemetry, as its exporter would send it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from dashboard.demo.simulator.spans import otlp_attributes
from sessions.domain.exact_json import Json

DAY = 86_400
MODEL = "gpt-6-sol"
_SERVER, _CLIENT, _ERROR = 2, 3, 2


def exports_over(days: int, now: float) -> Iterator[Json]:
    random = Random(3)
    for days_ago in range(days - 1, 0, -7):
        start, conversation = (
            now - days_ago * DAY + random.uniform(0, 0.8 * DAY),
            f"parcel-{random.randint(1000, 9999)}",
        )
        for number, is_found in enumerate((False, True)):
            yield export_of(track_a_parcel(random, start + number * 600, conversation, is_found=is_found))


def export_of(spans: list[Json]) -> Json:
    resource = {
        "attributes": otlp_attributes({"service.name": "parcel-desk", "deployment.environment.name": "simulated"})
    }
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "simulator"}, "spans": spans}]}]}


def track_a_parcel(random: Random, start: float, conversation: str, *, is_found: bool) -> list[Json]:
    """One trace. Each request is reported by the framework and by its client, and the agent repeats their sum."""
    trace, number = _Trace(random, start), conversation.rpartition("-")[2]
    question, task = f"Where is parcel {number}?", f"Ask the carrier about {number}"
    found = "It left the depot at 06:10, and is due today." if is_found else "The carrier's system is not answering."
    with trace.span("POST /chat", {"http.request.method": "POST"}, kind=_SERVER):
        trace.wait("SELECT customers", {"db.system.name": "postgresql"})
        with trace.agent("parcel-desk", {"gen_ai.conversation.id": conversation}):
            call = trace.request(_said("user", question), call=("ask_tracker", {"task": task}))
            with trace.tool(call) as delegation, trace.agent("tracker", {}):
                inner = trace.request(_said("user", task), call=("track_parcel", {"number": number}))
                with trace.tool(inner) as tracking:
                    trace.wait(
                        "GET /v2/parcels", {"http.request.method": "GET"}, "" if is_found else "503 from carrier"
                    )
                    tracking |= {"gen_ai.tool.call.result": found} if is_found else {"error.type": "CarrierUnavailable"}
                trace.request(_answering(inner, found), words=found)
                delegation["gen_ai.tool.call.result"] = found
            trace.request(_answering(call, found), words=f"I checked parcel {number}. {found}")
        trace.wait("INSERT messages", {"db.system.name": "postgresql"})
    return trace.spans


class _Trace:
    def __init__(self, random: Random, start: float) -> None:
        self.random, self.time, self.id = random, start, random.randbytes(16).hex()
        self.spans, self._open, self._read, self._written = list[Json](), [""], 0, 0

    @contextmanager
    def span(self, name: str, attributes: Json, *, kind: int = 1, error: str = "") -> Iterator[Json]:
        self.time += 0.002
        span = {"traceId": self.id, "spanId": self.random.randbytes(8).hex(), "parentSpanId": self._open[-1]}
        start = self.time
        self._open.append(span["spanId"])
        yield attributes
        self._open.pop()
        self.time += 0.002
        times = {
            "startTimeUnixNano": str(round(start * 1e6) * 1000),
            "endTimeUnixNano": str(round(self.time * 1e6) * 1000),
        }
        status = {"code": _ERROR, "message": error} if error else {}
        self.spans.append(
            span | times | {"name": name, "kind": kind, "attributes": otlp_attributes(attributes), "status": status}
        )

    def wait(self, name: str, attributes: Json, error: str = "", seconds: float = 0.05) -> None:
        with self.span(name, attributes, kind=_CLIENT, error=error):
            self.time += seconds * self.random.uniform(0.5, 2)

    @contextmanager
    def agent(self, name: str, more: Json) -> Iterator[None]:
        read, written = self._read, self._written
        about = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name} | more
        with self.span(f"invoke_agent {name}", about):
            yield
            about |= _usage(self._read - read, self._written - written)

    @contextmanager
    def tool(self, call: Json) -> Iterator[Json]:
        about = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call["name"]}
        about |= {"gen_ai.tool.call.id": call["id"], "gen_ai.tool.call.arguments": json.dumps(call["arguments"])}
        with self.span(f"execute_tool {call['name']}", about):
            yield about

    def request(self, given: Json, *, words: str = "", call: tuple[str, Json] | None = None) -> Json:
        part: Json = {"type": "text", "content": words}
        if call:
            part = {
                "type": "tool_call",
                "id": f"call_{self.random.randbytes(12).hex()}",
                "name": call[0],
                "arguments": call[1],
            }
        read, written = self.random.randint(900, 3000), self.random.randint(30, 200)
        self._read, self._written = self._read + read, self._written + written
        about = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": MODEL}
        about |= _usage(read, written)
        messages = {"input": given, "output": {"role": "assistant", "parts": [part]}}
        content = {f"gen_ai.{side}.messages": json.dumps([message]) for side, message in messages.items()}
        with self.span(f"chat {MODEL}", about | content), self.span(f"chat {MODEL}", about, kind=_CLIENT):
            self.wait("POST /v1/responses", {"http.request.method": "POST"}, seconds=1.5)
        return part


def _usage(read: int, written: int) -> Json:
    return {"gen_ai.usage.input_tokens": read, "gen_ai.usage.output_tokens": written}


def _said(role: str, words: str) -> Json:
    return {"role": role, "parts": [{"type": "text", "content": words}]}


def _answering(call: Json, output: str) -> Json:
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call["id"], "response": output}]}
