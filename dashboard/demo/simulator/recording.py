"""Run scripts through at once, and keep what a complete capture of them would hold."""

import json
from collections.abc import Callable
from random import Random
from typing import Any

from dashboard.demo.simulator.script import Agent, Call, Script, Step
from dashboard.demo.simulator.session import SimulatedSession
from dashboard.demo.simulator.turns import play_turn
from sessions.domain.exact_json import Json


def answer_as_scripted(call_id: str, call: Step) -> Json | None:
    if isinstance(call, Call):
        return {"success": True, "output": json.dumps(call.output)}
    return {"response": {"decision": "approve"}}


class Recording:
    def __init__(self, agent: Agent, metadata: Json, start: float, random: Random) -> None:
        self.time = start
        self.envelopes: list[Json] = []
        self.session = SimulatedSession(agent, metadata, lambda: self.time, random)
        self.session.listeners.append(self._keep)
        self.session.emit("created", session=self.session.object)

    def play(self, script: Script, answer: Callable[[str, Any], Json | None] = answer_as_scripted) -> bool:
        """Return False if `answer` left a call waiting."""
        self.time += 2
        for wait in play_turn(self.session, script):
            if not isinstance(wait, tuple):
                self.time += wait
            elif result := answer(*wait):
                self.session.results[wait[0]] = result
                self.time += 0.4
            else:
                return False
        return True

    def read_saved_objects(self) -> None:
        """Usage, subagents' work and artifacts are never streamed."""
        session = self.session
        self.time += 5
        for turn in session.turns:
            self._keep(session.counted(turn) if turn["completed_at"] else dict(turn))
            if turn["subagent_id"]:
                self._keep(
                    {"object": "list", "data": [item for item in session.items if item["turn_id"] == turn["id"]]}
                )
        for artifact in session.artifacts:
            self._keep(artifact)

    def read_traces(self) -> None:
        for turn in self.session.turns:
            if turn["completed_at"] and not turn["subagent_id"]:
                self._keep(self.session.trace(turn))

    def _keep(self, record: Json) -> None:
        self.envelopes.append({"at": round(self.time * 1000), "session_id": self.session.id, "event": record})
