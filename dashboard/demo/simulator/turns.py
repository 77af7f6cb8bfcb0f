"""Play a script as one turn of a simulated session.

`play_turn` is a generator. It yields the seconds to let pass, or the id and step of a required action, so the
same script can be played against a real clock or run through at once to make history.
"""

import heapq
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from dashboard.demo.simulator.script import (
    Call,
    Delegate,
    Evaluate,
    Fail,
    Helper,
    Run,
    Say,
    Script,
    Search,
    Step,
    Think,
    Together,
    UseMcp,
    Visit,
)
from dashboard.demo.simulator.session import SimulatedSession
from dashboard.demo.simulator.spans import Spans
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.usage import Usage

Wait = float | tuple[str, Any]
WORDS_PER_DELTA = 3
JUDGE, _JUDGING = "gpt-6-luna", Usage(6000, 0, 150)


class _Ended(Exception):
    def __init__(self, status: str, error: Json | None = None) -> None:
        self.status, self.error = status, error


class Cancelled(_Ended):
    """Throw this into `play_turn` to cancel the turn."""

    def __init__(self) -> None:
        super().__init__("cancelled")


def play_turn(session: SimulatedSession, script: Script) -> Generator[Wait, None, None]:
    actor = _Actor(session)
    turn = actor.turn
    session.emit("turn.created", turn_id=turn["id"], turn=turn | {"status": "queued", "started_at": None})
    actor.receive("message", role="user", phase=None, content=[{"type": "input_text", "text": script.request}])
    session.set_status("in_progress")
    session.emit("turn.in_progress", turn_id=turn["id"], turn=turn)
    yield from actor.work(script.steps)
    if turn["error"]:
        session.emit("error", error={"type": "server_error", "param": None, **turn["error"]})
    for path, content in script.artifacts.items() if turn["status"] == "completed" else ():
        artifact = {"id": session.new_id("artifact"), "object": "agent.session.artifact", "session_id": session.id}
        place = {"turn_id": turn["id"], "environment_id": session.object["environment"].get("id"), "path": path}
        session.artifacts.append(artifact | place | {"size_bytes": len(content), "created_at": session.now()})
        session.files[artifact["id"]] = content
    session.object["required_actions"] = []
    session.emit(f"turn.{turn['status']}", turn_id=turn["id"], turn=turn, usage=None)
    session.set_status("idle")


class _Actor:
    """The root agent or a subagent, for one turn. Only the root's steps are streamed."""

    def __init__(
        self,
        session: SimulatedSession,
        subagent_id: str | None = None,
        parent: Spans | None = None,
        model: str | None = None,
    ) -> None:
        self.session, self.streamed = session, subagent_id is None
        self.id = subagent_id or session.object["agent"]["id"]
        self.outputs, self.usage = 0, Usage()
        self.helpers: list[_Actor] = []
        self.turn: Json = {
            "id": session.new_id("turn"),
            "object": "agent.session.turn",
            "session_id": session.id,
            "agent_id": session.object["agent"]["id"],
            "subagent_id": subagent_id,
            "status": "in_progress",
            "created_at": session.now(),
            "started_at": session.now(),
            "completed_at": None,
            "error": None,
            "usage": None,
        }
        session.turns.append(self.turn)
        self.model = model or session.object["agent"]["model"]
        self.spans = Spans(session, self.turn, self.model, parent)
        self.open_items: dict[str, tuple[Json, int, float]] = {}

    def work(self, steps: list[Step]) -> Generator[Wait, None, None]:
        try:
            for step in steps:
                yield self._consult_model()
                yield from self._take(step)
        except _Ended as ended:
            self._end(ended.status, ended.error)
        else:
            self._end("completed")

    def receive(self, kind: str, **fields: Any) -> None:
        item = self._item(kind, **fields)
        self.session.items.append(item)
        self._emit("turn.item.added", output_index=None, item=item)

    def _end(self, status: str, error: Json | None = None) -> None:
        for helper in self.helpers:
            if helper.turn["completed_at"] is None:
                helper._end("cancelled")
        for item, _, _ in list(self.open_items.values()):
            self._finish(item, status="incomplete")
        self.turn |= {"status": status, "error": error, "completed_at": self.session.now()}
        self.session.usage[self.turn["id"]] = self._usage_with_helpers() if self.streamed else self.usage
        self.session.consumed.append((self.turn["started_at"], self.model, self.usage))
        self.spans.end_turn(self.usage, self.session.usage[self.turn["id"]])

    def _usage_with_helpers(self) -> Usage:
        total = self.usage
        for helper in self.helpers:
            total = total.plus(helper._usage_with_helpers())
        return total

    def _consult_model(self) -> float:
        random = self.session.random
        context, written = 5000 + self.outputs * random.randint(1500, 3500), random.randint(80, 900)
        cached = int(context * random.uniform(0.6, 0.9)) if self.outputs else 0
        self.usage = self.usage.plus(Usage(context, cached, written, written // 3))
        return random.uniform(1, 3)

    def _take(self, step: Step) -> Iterator[Wait]:
        match step:
            case Say():
                yield from self._say(self._words(step), final=step.final)
            case Think():
                item = self._begin("reasoning", summary=[])
                yield 2
                self._finish(item, summary=[{"type": "summary_text", "text": step.summary}])
            case Run():
                yield from self._run(step)
            case Search():
                item = self._begin("web_search_call", action=None)
                yield 3
                self._finish(item, action={"type": "search", "query": step.query, "queries": [step.query]})
            case UseMcp():
                yield from self._use_mcp(step)
            case Call():
                yield from self._call([step])
            case Together():
                yield from self._call(step.calls)
            case Visit():
                yield from self._visit(step)
            case Evaluate():
                self._evaluate(step)
            case Delegate():
                yield from self._delegate(step.helpers)
            case Fail():
                raise _Ended("failed", {"code": step.code, "message": step.message})

    def _words(self, step: Say) -> str:
        latest = next(reversed(self.session.results.values()), {})
        if step.from_output and latest.get("output"):
            return step.from_output(exact_json.loads(latest["output"]))
        return step.text

    def _say(self, text: str, *, final: bool) -> Iterator[Wait]:
        item = self._begin("message", role="assistant", phase="final_answer" if final else "commentary", content=[])
        place = {"item_id": item["id"], "output_index": self.outputs - 1, "content_index": 0}
        words = text.split(" ")
        for start in range(0, len(words), WORDS_PER_DELTA):
            delta = " " * bool(start) + " ".join(words[start : start + WORDS_PER_DELTA])
            self._emit("turn.output_text.delta", delta=delta, **place)
            yield 0.2
        self._emit("turn.output_text.done", text=text, **place)
        self._finish(item, content=[{"type": "output_text", "text": text}])

    def _run(self, step: Run) -> Iterator[Wait]:
        unfinished = {"output": None, "exit_code": None, "duration_ms": None}
        item = self._begin("command_execution", command=step.command, cwd="/workspace", **unfinished)
        lines = step.output.splitlines(keepends=True) or [""]
        for line in lines:
            yield step.seconds / len(lines)
            place = {"item_id": item["id"], "output_index": self.outputs - 1}
            self._emit("agent.output.command_execution_output.delta", delta=line, **place)
        result = {"output": step.output, "exit_code": step.exit_code, "duration_ms": round(step.seconds * 1000)}
        self._finish(item, status="failed" if step.exit_code else "completed", **result)

    def _call(self, steps: list[Call]) -> Iterator[Wait]:
        calls = {self.session.new_id("call"): step for step in steps}
        fields = [{"call_id": id, **step.naming, "arguments": step.arguments} for id, step in calls.items()]
        items = [self._begin("function_call", id=call["call_id"], **call) for call in fields]
        yield from self._require([{"type": "function_call", **call} for call in fields], calls)
        for item in items:
            result = self.session.results[item["id"]]
            status = "completed" if result["success"] else "failed"
            answer = {"output": result.get("output"), "error": result.get("error")}
            self.receive("function_call_output", call_id=item["id"], status=status, **answer)
            self._finish(item, status=status)
        for call_id, step in calls.items():
            if step.if_refused and not self.session.results[call_id]["success"]:
                yield self._consult_model()
                yield from self._say(step.if_refused, final=True)
                raise _Ended("completed")

    def _use_mcp(self, step: UseMcp) -> Iterator[Wait]:
        call = {"server_label": step.server, "name": step.name, "arguments": step.arguments}
        request = {"type": "mcp_tool_call", "message": f"Allow {step.server} to run {step.name}?", **call}
        if not step.needs_approval or (yield from self._ask("mcp_approval_request", request, step)):
            item = self._begin("mcp_call", output=None, error=None, **call)
            yield 1.5
            self._finish(item, output=step.output, status="failed" if step.failed else "completed")

    def _visit(self, step: Visit) -> Iterator[Wait]:
        request: Json = {"type": "browser_origin_access", "origin": step.origin}
        if step.sign_in:
            fields = [{"id": "password", "label": "Password", "type": "password", "required": True}]
            request = {
                "type": "browser_authentication",
                "credential_origin": step.origin,
                "fields": fields,
                "options": [],
            }
        if (yield from self._ask("computer_use_approval_request", request | {"reason": step.reason}, step)):
            self._finish(self._begin("computer_use_call", title=f"Opened {step.origin}", output=None))

    def _ask(self, kind: str, request: Json, step: Step) -> Generator[Wait, None, bool]:
        request_id = self.session.new_id("request")
        yield from self._require([{"type": kind, "request_id": request_id, "request": request}], {request_id: step})
        response = self.session.results[request_id]["response"]
        return bool(response.get("decision") == "approve" or response.get("action") == "submit")

    def _require(self, actions: list[Json], steps: Mapping[str, Step]) -> Iterator[Wait]:
        session = self.session
        self.turn["status"] = "waiting"
        session.object["required_actions"] = [action | {"turn_id": self.turn["id"]} for action in actions]
        session.set_status("requires_action")
        yield from steps.items()
        self.turn["status"], session.object["required_actions"] = "in_progress", []
        session.set_status("in_progress")

    def _evaluate(self, step: Evaluate) -> None:
        session = self.session
        outcome = session.object.setdefault("outcome", {"id": session.new_id("outcome"), "model": JUDGE})
        evaluation = {"id": session.new_id("evaluation"), "outcome_id": outcome["id"], "session_id": session.id}
        evaluation |= {"turn_id": self.turn["id"], "iteration": len(session.evaluations), "status": "completed"}
        evaluation |= {"verdict": "pass" if step.passed else "needs_revision", "feedback": step.feedback}
        evaluation["usage"] = {"input_tokens": _JUDGING.input_tokens, "output_tokens": _JUDGING.output_tokens}
        session.consumed.append((self.turn["created_at"], JUDGE, _JUDGING))
        session.evaluations.append(evaluation)
        self._emit("outcome.evaluation.completed", evaluation=evaluation)

    def _delegate(self, helpers: list[Helper]) -> Iterator[Wait]:
        session, subagents, work = self.session, [], []
        for helper in helpers:
            instructions = [{"type": "output_text", "text": helper.instructions}]
            choice = {"model": helper.model, "reasoning_effort": None}
            self._finish(self._begin("create_subagent_call", agent_id=self.id, content=instructions, **choice))
            subagent = {"id": session.new_id("subagent"), "object": "agent.session.subagent", "session_id": session.id}
            subagent |= {"parent_agent_id": self.id, "name": helper.name, "status": "active"}
            saved: Json = subagent | {
                "opened_at": session.now(),
                "closed_at": None,
                "instructions": None,
                "usage": None,
            }
            session.emit("subagent.created", subagent=saved)
            saved["instructions"] = instructions
            session.emit("subagent.created", subagent=saved)
            session.subagents.append(saved)
            subagents.append(saved)
            self.helpers.append(_Actor(session, saved["id"], self.spans, helper.model))
            work.append(self.helpers[-1].work(helper.steps))
            yield 1
        waited_for = [each["id"] for each in subagents]
        waiting = self._begin("wait_for_subagents_call", sender_agent_id=self.id, recipient_agent_ids=waited_for)
        yield from _side_by_side(work)
        self._finish(waiting)
        for saved in subagents:
            saved |= {"status": "closed", "closed_at": session.now()}
            session.emit("subagent.closed", subagent=saved)

    def _item(self, kind: str, **fields: Any) -> Json:
        return {
            "type": kind,
            "id": self.session.new_id("item"),
            "turn_id": self.turn["id"],
            "status": "completed",
            **fields,
        }

    def _begin(self, kind: str, **fields: Any) -> Json:
        item = self._item(kind, status="in_progress", **fields)
        self.session.items.append(item)
        self._emit("turn.item.added", output_index=self.outputs, item=item)
        self.open_items[item["id"]] = item, self.outputs, self.session.clock()
        self.outputs += 1
        return item

    def _finish(self, item: Json, **fields: Any) -> None:
        item |= {"status": "completed", **fields}
        _, output_index, began = self.open_items.pop(item["id"])
        self.spans.add_item(item, began)
        self._emit("turn.item.done", output_index=output_index, item=item)

    def _emit(self, kind: str, **fields: Any) -> None:
        if self.streamed:
            self.session.emit(kind, turn_id=self.turn["id"], **fields)


def _side_by_side(work: list[Generator[Wait, None, None]]) -> Iterator[Wait]:
    now, due = 0.0, [(0.0, index) for index in range(len(work))]
    while due:
        at, index = heapq.heappop(due)
        yield at - now
        now = at
        wait = next(work[index], None)
        if isinstance(wait, tuple):
            raise TypeError("Subagents cannot call functions.")
        if wait is not None:
            heapq.heappush(due, (now + wait, index))
