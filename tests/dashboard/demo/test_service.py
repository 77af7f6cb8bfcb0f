import openai
import pytest

from dashboard.demo.simulator.script import Agent, Call, Delegate, Helper, Run, Say, Script
from tests.support.programs import eventually

AGENT = Agent("tester", "gpt-6-sol", "", "small")
REFUND = Script("Refund it", [Call("refund", {"amount": 5}), Say("Refunded.", final=True)])


def test_the_sdk_runs_a_turn_with_a_tool_handler(simulator, sdk):
    simulator.scripts[REFUND.request] = REFUND
    sessions, calls = sdk.beta.agents.sessions, []
    session = sessions.create(environment={"type": "none"}, agent={"model": "gpt-6-sol"})
    handlers = {"refund": lambda arguments: calls.append(arguments) or "paid"}
    with sessions.stream(session.id, input=REFUND.request, tool_handlers=handlers) as stream:
        result = stream.get_final_result()
    assert (result.output_text, calls) == ("Refunded.", [{"amount": 5}])


def test_the_stream_has_no_usage_and_none_of_a_subagents_work(simulator, sdk):
    simulator.scripts["Go"] = Script("Go", [Delegate([Helper("Ash", "List it.", [Run("ls")])])])
    sessions = sdk.beta.agents.sessions
    events = list(sessions.create(environment={"type": "none"}, agent={"model": "m"}, input="Go", stream=True))
    assert "command_execution" not in {event.item.type for event in events if "item" in event.type}
    assert [event.turn.usage for event in events if event.type.endswith("turn.completed")] == [None]
    session_id = events[0].session.id
    (subagent,) = sessions.subagents.list(session_id)
    assert [item.command for item in sessions.subagents.items.list(subagent.id, session_id=session_id)] == ["ls"]
    eventually(lambda: sessions.turns.list(session_id).data[0].usage)


def test_repeated_and_misplaced_results_get_the_documented_replies(simulator, sdk):
    session = simulator.create(AGENT)
    simulator.start_turn(session, REFUND)
    (action,) = eventually(lambda: session.object["required_actions"])

    def status_of(**changes):
        result = {"type": "agent.session.input.tool_result", "success": True, "output": "paid"}
        result |= {"turn_id": action["turn_id"], "call_id": action["call_id"], **changes}
        try:
            return sdk.beta.agents.sessions.events.with_raw_response.create(session.id, events=[result]).status_code
        except openai.APIStatusError as error:
            return error.status_code

    tries = [{"call_id": "unknown"}, {"turn_id": "other"}, {}, {}, {"output": "different"}]
    assert [status_of(**changes) for changes in tries] == [400, 400, 202, 202, 409]


def test_a_throttled_request_says_when_to_retry(simulator, sdk):
    simulator.behaviour.throttled_requests = 1
    with pytest.raises(openai.RateLimitError) as refusal:
        sdk.beta.agents.sessions.list()
    assert refusal.value.response.headers["retry-after"] == "1"
