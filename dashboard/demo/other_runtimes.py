"""Simulated history from the Responses API and the Agents SDK, as the client would send it."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from random import Random

from dashboard.demo.awkward_traffic import STORIES
from dashboard.demo.scene import Scene
from dashboard.demo.simulator.script import Call, Run, Say, Step
from sessions.domain.exact_json import Json

DAY = 86_400
MODEL = "gpt-6-sol"
SKILL_FOLDERS = {
    "1": "/home/oai/skills/csv-insights-5d41402abc4b2a76b9719d911017c592",
    "2": "/home/oai/skills/csv-insights-7d793037a0760186574b0282f2f435e7",
}
SKILL_DESCRIPTIONS = {"1": "Helps with data.", "2": "Summarise a CSV export. Do not use it for PDFs or for charts."}


def envelopes_over(days: int, now: float) -> Iterator[Json]:
    random = Random(2)
    for days_ago in range(days, 0, -1):
        scene = Scene(now - days_ago * DAY + random.uniform(0, 0.8 * DAY), random)
        _analyse(scene, version="1" if days_ago > days // 2 else "2")
        scene.time += 3600
        if days_ago % 6 == 0:
            _migrate(scene)
        elif days_ago % 2:
            _triage(scene)
        scene.time += 3600
        STORIES[days_ago % len(STORIES)](scene)
        yield from scene.envelopes


def _request(agent: str, said: str | list[Json], environment: Json, **options: object) -> Json:
    tools = [{"type": "shell", "environment": environment}]
    return {"model": MODEL, "input": said, "tools": tools, "metadata": {"agent": agent}, **options}


def _analyse(scene: Scene, version: str) -> None:
    """The skill's second description says when to use it, so it is read more often, and fewer tasks go wrong."""
    region, folder = scene.random.choice(["Europe", "Asia", "the Americas"]), SKILL_FOLDERS[version]
    if scene.random.random() < (0.45 if version == "1" else 0.9):
        manual = f"---\nname: csv-insights\ndescription: {SKILL_DESCRIPTIONS[version]}\n---\nRun summarise.py FILE.\n"
        steps: list[Step] = [
            Run(f"cat {folder}/SKILL.md", manual),
            Run(f"python {folder}/summarise.py /mnt/data/sales.csv > /mnt/data/summary.md"),
            Say(f"Sales in {region} rose by {scene.random.randint(2, 9)}%. See /mnt/data/summary.md.", final=True),
        ]
    else:
        steps = [
            Run("python -c \"import pandas; pandas.read_csv('/mnt/data/sales.csv')\"", "ParserError: line 3", 1),
            Run("head -3 /mnt/data/sales.csv", "# exported\nregion;week;total\nEurope;1;10,5\n"),
            Say("The export is not a plain CSV file, so I could only read its first rows.", final=True),
        ]
    skill = {"type": "skill_reference", "skill_id": "skill_csv_insights", "version": version}
    environment = {"type": "container_auto", "memory_limit": "4g", "skills": [skill]}
    first = scene.capture(_request("analyst", scene.script(f"Summarise sales in {region}", *steps), environment))
    if scene.random.random() < 0.5:
        count = Run("wc -l /mnt/data/sales.csv", "4181 /mnt/data/sales.csv\n")
        said = scene.script("How many rows was that?", count, Say("4,180, and a header.", final=True))
        scene.capture(_request("analyst", said, first["tools"][0]["environment"], previous_response_id=first["id"]))


def _migrate(scene: Scene) -> None:
    """Long enough to be compacted in the stream, and then by the application."""
    name, environment = scene.service.new_id("migration")[:18], {"type": "container_auto"}
    options: Json = {"context_management": [{"type": "compaction", "compact_threshold": 6000}]}
    history: list[Json] = []
    for module in ("accounts", "billing", "catalogue", "orders", "search", "shipping"):
        said = scene.script(
            f"Move {module} to the new logging library",
            Run(f"python /mnt/data/rewrite.py {module}", f"{scene.random.randint(3, 30)} files changed\n"),
            Run(f"pytest -q tests/{module}", f"{scene.random.randint(20, 90)} passed\n"),
            Say(f"I moved {module}, and its tests pass.", final=True),
        )
        given = [*history, {"role": "user", "content": said}]
        response = scene.capture(_request("maintainer", given, environment, **options), session_id=name)
        environment, options["previous_response_id"], history = response["tools"][0]["environment"], response["id"], []
        if module == "search":
            request = {"model": MODEL, "previous_response_id": options.pop("previous_response_id")}
            history = scene.capture(request, compact=True, session_id=name)["output"]


def _triage(scene: Scene) -> None:
    invoice = f"INV-{scene.random.randint(1000, 9999)}"
    lookup = Call("lookup_invoice", {"invoice": invoice}, json.dumps({"invoice": invoice, "payments": 2}))
    answer = Say(f"{invoice} was paid twice. The second payment will be returned within three days.", final=True)
    said = scene.script(f"Was I charged twice for {invoice}?", Call("transfer_to_billing", {}), lookup, answer)
    trace = _Trace(scene)
    with_triage = trace.open_agent("front-desk")
    trace.span({"type": "guardrail", "name": "on_topic", "triggered": False})
    call = trace.request("gpt-6-luna", {"role": "user", "content": said})
    trace.span({"type": "handoff", "from_agent": "front-desk", "to_agent": "billing"})
    trace.close_agent(with_triage)
    with_billing = trace.open_agent("billing")
    call = trace.request(MODEL, trace.output(call, '{"assistant": "billing"}'))
    ran = {"type": "function", "name": lookup.name, "input": call["arguments"], "output": lookup.output}
    trace.span(ran, call_id=call["call_id"], call_type="function_call")
    trace.request(MODEL, trace.output(call, lookup.output))
    trace.close_agent(with_billing)
    trace.send(trace.trace | {"ended_at": trace.now()})


class _Trace:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._id = scene, scene.service.new_id("trace")
        self._place: Json = {"first_agent": "front-desk"}
        self._continuing: Json = {}
        self.trace = {"object": "trace", "id": self._id, "workflow_name": "Customer service", "started_at": self.now()}
        self.send(self.trace | {"metadata": {"agent": "front-desk"}})

    def now(self) -> str:
        return datetime.fromtimestamp(self._scene.time, UTC).isoformat()

    def send(self, record: Json) -> None:
        self._scene.send(record, session_id=self._id)
        self._scene.time += 0.05

    def open_agent(self, name: str) -> Json:
        span = self._begin()
        self._place |= {"agent_id": span["id"], "agent": name, "request_id": None}
        return span | {"span_data": {"type": "agent", "name": name}}

    def close_agent(self, span: Json) -> None:
        self._end(span)

    def span(self, data: Json, **place: str) -> None:
        self._end(self._begin() | {"span_data": data}, **place)

    def request(self, model: str, given: Json) -> Json:
        """Return the response's last item."""
        span, response = self._begin(), self._scene.play({"model": model, "input": [given], **self._continuing})
        self._continuing = {"previous_response_id": response["id"]}
        data = {name: response[name] for name in ("model", "service_tier", "usage", "output")}
        self._end(span | {"span_data": data | {"type": "response", "response_id": response["id"], "input": [given]}})
        self._place["request_id"] = self._last_request = span["id"]
        return dict(response["output"][-1])

    def output(self, call: Json, output: str) -> Json:
        answer = {"type": "function_call_output", "call_id": call["call_id"], "output": output}
        return answer | {"turn_id": self._last_request}

    def _begin(self) -> Json:
        span_id = self._scene.service.new_id("span")
        return {"object": "trace.span", "id": span_id, "trace_id": self._id, "started_at": self.now()}

    def _end(self, span: Json, **place: str) -> None:
        self.send(span | {"ended_at": self.now(), "watchbill": self._place | place})
