"""An application that knows nothing of Watchbill. Only its base URL and its key lead it through the gateway."""

import json
from typing import Any

from openai import OpenAI

from dashboard.demo.simulator.script import Call
from dashboard.demo.stories import Story


def work_through_gateway(client: OpenAI, story: Story) -> None:
    [script], metadata = story.scripts, story.metadata | {"agent": "returns-desk"}
    outputs = {step.name: step.output for step in script.steps if isinstance(step, Call)}
    given: Any = script.request
    link: dict[str, Any] = {}
    while given:
        response = client.responses.create(model=story.agent.model, input=given, metadata=metadata, **link)
        link = {"previous_response_id": response.id}
        given = [
            {"type": "function_call_output", "call_id": item.call_id, "output": json.dumps(outputs[item.name])}
            for item in response.output
            if item.type == "function_call"
        ]
