"""An application as a user would write it: the `openai` SDK to run an agent, and Watchbill's client to ask first."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from openai import OpenAI

from dashboard.demo.simulator.script import Call, Script
from dashboard.demo.stories import GATED_TOOLS, Story
from sessions.domain.exact_json import Json
from watchbill_client import Watchbill

# Time for Watchbill to hear of a new session and open its stream.
HEAD_START_SECONDS = 1.5


class Application:
    def __init__(self, openai: OpenAI, watchbill: Watchbill) -> None:
        self.openai, self.watchbill = openai, watchbill

    def work_on(self, story: Story) -> None:
        agent, size = story.agent, story.agent.container_size
        described: Any = {"name": agent.name, "model": agent.model, "instructions": agent.instructions}
        environment: Any = {"type": "openai_hosted", "container_size": size} if size else {"type": "none"}
        session = self.openai.beta.agents.sessions.create(
            agent=described | {"tools": agent.tools}, environment=environment, metadata=story.metadata
        )
        for script in story.scripts:
            time.sleep(HEAD_START_SECONDS)
            self._take_turn(session.id, script)

    def _take_turn(self, session_id: str, script: Script) -> None:
        handlers = {step.name: self._handler(step) for step in script.steps if isinstance(step, Call)}
        with self.watchbill.stream(self.openai, session_id, input=script.request, tool_handlers=handlers) as stream:
            stream.until_done()

    def _handler(self, call: Call) -> Callable[[Json], Any]:
        function = partial(_pretend, call.output)
        return self.watchbill.gated(function, name=call.name) if call.name in GATED_TOOLS else function


def _pretend(output: Json, arguments: Json) -> Json:
    """Where the scripted output repeats an argument, it gives the one that ran, which a reviewer may have edited."""
    return {name: arguments.get(name, scripted) for name, scripted in output.items()}
