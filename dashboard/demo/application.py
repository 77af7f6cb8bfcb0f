"""An application as a user would write it: the `openai` SDK to run an agent, and Watchbill's API to ask first."""

import json
import time
from typing import Any

import httpx2
from openai import OpenAI

from dashboard.demo.stories import GATED_TOOLS, Story
from dashboard.simulator.script import Call, Script
from sessions.formats.exact_json import Json

# Time for Watchbill to hear of a new session and open its stream.
HEAD_START_SECONDS = 1.5


class Application:
    def __init__(self, openai: OpenAI, watchbill: httpx2.Client) -> None:
        self.sessions, self.watchbill = openai.beta.agents.sessions, watchbill

    def work_on(self, story: Story) -> None:
        agent, size = story.agent, story.agent.container_size
        described: Any = {"name": agent.name, "model": agent.model, "instructions": agent.instructions}
        environment: Any = {"type": "openai_hosted", "container_size": size} if size else {"type": "none"}
        session = self.sessions.create(
            agent=described | {"tools": agent.tools}, environment=environment, metadata=story.metadata
        )
        for script in story.scripts:
            time.sleep(HEAD_START_SECONDS)
            self._take_turn(session.id, script)

    def _take_turn(self, session_id: str, script: Script) -> None:
        outputs = {step.name: step.output for step in script.steps if isinstance(step, Call)}
        with self.sessions.events.stream(session_id) as events:
            content = [{"type": "input_text", "text": script.request}]
            self._send(session_id, "message", input=[{"role": "user", "content": content}])
            for event in events:
                if event.type == "agent.session.idle":
                    return
                if event.type == "agent.session.requires_action":
                    self._answer(session_id, event.to_dict(warnings=False), outputs)

    def _answer(self, session_id: str, event: Json, outputs: Json) -> None:
        for call in event["session"]["required_actions"]:
            if call["type"] == "function_call":
                result = self._run(event["session"], call, outputs[call["name"]])
                self._send(session_id, "tool_result", turn_id=call["turn_id"], call_id=call["call_id"], **result)

    def _run(self, session: Json, call: Json, output: Any) -> Json:
        if call["name"] in GATED_TOOLS:
            about = {"call_id": call["call_id"], "tool": call["name"], "arguments": call["arguments"]}
            about |= {"session_id": session["id"], "agent": session["agent"]["name"], "metadata": session["metadata"]}
            request = self.watchbill.post("/approvals", json=about).json()
            address = f"/approvals/{request['id']}"
            while request["status"] == "pending":
                request = self.watchbill.get(address, params={"wait": 30}).json()
            if not (claim := self.watchbill.post(f"{address}/claim")).is_success:
                return {"success": False, "error": request["refusal"] or claim.json()["detail"]}
            self.watchbill.post(f"{address}/result", json={"success": True, "output": output})
        return {"success": True, "output": json.dumps(output)}

    def _send(self, session_id: str, kind: str, **fields: Any) -> None:
        event: Any = {"type": f"agent.session.input.{kind}", **fields}
        self.sessions.events.create(session_id, events=[event])
