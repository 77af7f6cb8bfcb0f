"""Send the Agents SDK's traces to Watchbill. Importing this needs `openai-agents`."""

import json
import threading
from contextvars import ContextVar
from typing import Any

from agents import Span, Trace, TracingProcessor, get_current_span, get_current_trace

from watchbill_client._calls import Outcome, failure
from watchbill_client._log import log_errors
from watchbill_client._omitted_details import OmittedDetails
from watchbill_client._recent import Recent
from watchbill_client._recorder import Recorder
from watchbill_client._records import Json, envelope, now
from watchbill_client._secrets import without_secrets
from watchbill_client._traced_run import TracedRun, iso_now

MAX_ENDED_TRACES = 1000
"""Traces that have ended. The SDK resumes one without announcing it again."""

tool_outcomes: ContextVar[dict[str, Outcome] | None] = ContextVar("watchbill_tool_outcomes", default=None)
"""Where to leave what came of each function call, by its id."""


class Processor(TracingProcessor):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._lock = recorder, threading.RLock()
        self._running: dict[str, TracedRun] = {}
        self._ended: Recent[TracedRun] = Recent(MAX_ENDED_TRACES)
        self._omitted: dict[str, OmittedDetails] = {}
        """Of the spans that are open."""

    def reporting(self) -> OmittedDetails | None:
        """Set if the request being sent is a model call whose span this processor will send."""
        span = get_current_span()
        return self._omitted.get(span.span_id) if span and span.span_data.type == "response" else None

    def on_trace_start(self, trace: Trace) -> None:
        with log_errors(), self._lock:
            if exported := trace.export():
                run = self._ended.get(trace.trace_id) or TracedRun(exported, iso_now(), open=True)
                self._running[trace.trace_id], run.open = run, True
                self._send(run, run.export())

    def on_trace_end(self, trace: Trace) -> None:
        with log_errors(), self._lock:
            if run := self._running.get(trace.trace_id):
                run.open, run.trace = False, trace.export() or run.trace
                self._end(run)

    def on_span_start(self, span: Span[Any]) -> None:
        with log_errors(), self._lock:
            if exported := span.export():
                run = self._running.get(span.trace_id) or self._resume(span.trace_id)
                run.enter(exported)
                self._omitted[span.span_id] = OmittedDetails(span)
                if span.span_data.type == "agent":
                    self._send(run, exported | {"watchbill": run.place(exported)})

    def on_function_tool_call_id(self, span: Span[Any], call_id: str) -> None:
        if omitted := self._omitted.get(span.span_id):
            omitted.call_id = call_id

    def on_span_end(self, span: Span[Any]) -> None:
        with log_errors(), self._lock:
            omitted = self._omitted.pop(span.span_id, None) or OmittedDetails(span)
            run = self._running.get(span.trace_id) or self._ended.get(span.trace_id)
            if run and (exported := span.export()):
                record = run.leave(exported | {"error": omitted.error(exported["error"])}, span.span_data, omitted)
                self._send(run, record)
                outcomes, call_id = tool_outcomes.get(), record["watchbill"].get("call_id")
                if outcomes is not None and call_id:
                    outcomes[call_id] = failure() if span.error else Outcome(True, record["span_data"]["output"])
                if not run.open and not run.scopes:
                    self._end(run)

    def force_flush(self) -> None:
        self._recorder.flush(self._recorder.exit_wait)

    def shutdown(self) -> None:
        """Do nothing. The `Watchbill` closes itself when the process ends."""

    def _resume(self, trace_id: str) -> TracedRun:
        current = get_current_trace()
        exported = current.export() if current and current.trace_id == trace_id else None
        run = self._ended.get(trace_id) or TracedRun(exported or {"object": "trace", "id": trace_id}, None, open=False)
        self._running[trace_id] = run
        self._send(run, run.trace | {"started_at": run.started_at})
        return run

    def _end(self, run: TracedRun) -> None:
        self._running.pop(run.trace["id"], None)
        self._ended.put(run.trace["id"], run)
        self._send(run, run.export())

    def _send(self, run: TracedRun, record: Json) -> None:
        self._recorder.put(envelope(run.session_id, without_secrets(json.dumps(record, default=str).encode()), now()))
