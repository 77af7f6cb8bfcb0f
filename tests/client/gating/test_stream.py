"""`wb.stream()` with the real SDK, the simulated service and a real Watchbill."""

import asyncio
import threading
from decimal import Decimal

import pytest
from openai.lib.beta.agents import AgentTurnResultError, function_tool

from dashboard.demo.simulator.script import Call, Fail, Together, UseMcp, Visit
from dashboard.demo.simulator.service import ApiError
from sessions.domain import exact_json
from tests.client.gating.support import REFUND, REQUEST, Application, in_background
from tests.support.programs import eventually
from watchbill_client import approval_id

pytestmark = pytest.mark.any_database

LOOK_UP = Call("look_up", {"price": exact_json.Number("0.1")})


def test_an_approved_call_runs_once_and_the_agent_gets_its_output(app, scene, reviewer, refund, ran):
    turn = app.start(refund=refund)
    [request] = scene.asked()
    assert ran == []
    reviewer.approve(request)
    assert turn.result(30).output_text == "All done."
    assert ran == [{"amount": 5}]
    assert [(each["success"], each["output"]) for each in scene.results()] == [(True, '{"refunded":{"amount":5}}')]
    assert scene.requests()[0]["status"] == "succeeded"
    assert (app.events[0], app.events[-1]) == ("turn.created", "idle")


def test_a_denied_call_does_not_run_and_the_agent_gets_watchbills_words(app, scene, reviewer, refund, ran):
    turn = app.start(refund=refund)
    denied = reviewer.deny(*scene.asked(), reason="Not this customer.")
    turn.result(30)
    assert ran == []
    assert [(each["success"], each["error"]) for each in scene.results()] == [(False, denied["refusal"])]
    assert "Not this customer." in denied["refusal"]


def test_two_pending_calls_to_one_tool_settle_alone(app, scene, reviewer, refund, ran):
    scene.script(Together([Call("refund", {"amount": 1}), Call("refund", {"amount": 2})]))
    turn = app.start(refund=refund)
    first, second = sorted(scene.asked(2), key=lambda request: request["arguments"]["amount"])
    reviewer.deny(second)
    eventually(scene.results)
    reviewer.approve(first)
    turn.result(30)
    assert ran == [{"amount": 1}]
    answers = [(each["call_id"], each["success"]) for each in scene.results()]
    assert answers == [(second["call_id"], False), (first["call_id"], True)]
    assert len({each["idempotency_key"] for each in scene.results()} - {None}) == 2


def test_the_same_arguments_under_a_new_call_id_ask_again(app, scene, reviewer, refund, ran):
    scene.script(REFUND, REFUND)
    turn = app.start(refund=refund)
    reviewer.approve(*scene.asked())
    reviewer.deny(scene.asked(2)[0])
    turn.result(30)
    assert len(ran) == 1


@pytest.mark.parametrize("as_text", [False, True])
def test_digits_survive_to_the_reviewer_and_to_the_function(app, scene, reviewer, refund, ran, as_text):
    text = '{"account":107505301260286111,"rate":0.1,"huge":1e400,"fine":[0.12345678901234567890123456789012]}'
    scene.script(Call("refund", text if as_text else exact_json.loads(text)))
    turn = app.start(refund=refund)
    [request] = scene.asked()
    reviewer.approve(request)
    turn.result(30)
    assert request["arguments"] == ran[0] == exact_json.loads(text)
    assert ran[0]["rate"] == Decimal("0.1")
    assert exact_json.loads(scene.results()[0]["output"]) == {"refunded": ran[0]}


def test_an_ungated_handler_answers_with_floats_while_a_gated_call_waits(app, scene, reviewer, refund):
    scene.script(Together([REFUND, LOOK_UP]))
    turn = app.start(refund=refund, look_up=lambda arguments: repr(arguments["price"]))
    assert eventually(scene.results)[0]["output"] == "0.1"
    reviewer.approve(*scene.asked())
    turn.result(30)


def test_a_function_that_raises_is_reported_without_its_words(app, wb, scene, reviewer):
    @wb.gated
    def refund(arguments):
        raise OSError("password=hunter2")

    errors = []
    turn = app.stream(input=REQUEST, tool_handlers={"refund": refund}, on_tool_error=errors.append)
    reviewer.approve(*scene.asked())
    turn.result(30)
    assert [each["error"] for each in scene.results()] == ["Tool handler failed."]
    assert scene.requests()[0]["status"] == "failed"
    assert [(each.stage, type(each.error)) for each in errors] == [("execution", OSError)]


def test_a_call_that_ran_is_a_success_even_if_its_output_cannot_be_sent(app, wb, scene, reviewer):
    turn = app.start(refund=wb.gated(lambda arguments: {"receipt": object()}))
    reviewer.approve(*scene.asked())
    turn.result(30)
    assert scene.results()[0]["success"]


def test_an_async_function_can_read_its_approvals_id(wb, async_sdk, scene, reviewer):
    @wb.gated
    async def refund(arguments):
        await asyncio.sleep(0)
        return approval_id()

    turn = Application(wb, async_sdk, scene).start(refund=refund)
    [request] = scene.asked()
    reviewer.approve(request)
    turn.result(30)
    assert scene.results()[0]["output"] == request["id"]


def test_the_sdks_function_tools_can_be_gated(app, wb, scene, reviewer):
    @wb.gated
    @function_tool
    def refund(amount: Decimal) -> str:
        return f"Refunded {amount}."

    turn = app.start(**{refund.name: refund})
    reviewer.approve(*scene.asked())
    turn.result(30)
    assert "Refunded 5." in scene.results()[0]["output"]


def test_functions_run_on_the_thread_that_iterates(wb, sdk, scene, reviewer):
    threads = []
    refund = wb.gated(lambda arguments: threads.append(threading.current_thread()))
    in_background(lambda: reviewer.approve(*scene.asked()))
    with wb.stream(sdk, scene.id, input=REQUEST, tool_handlers={"refund": refund}) as stream:
        stream.until_done()
    assert threads == [threading.current_thread()]


@pytest.mark.parametrize(
    ("step", "kind", "response"),
    [
        (UseMcp("github", "merge", {}, "Merged.", needs_approval=True), "mcp", "mcp_tool_call"),
        (Visit("https://example.com", "To read it."), "computer_use", "browser_origin_access"),
    ],
)
def test_it_waits_through_the_services_own_approvals(app, scene, step, kind, response):
    scene.script(step)
    turn = app.stream(input=REQUEST, iterate=False)
    [action] = scene.actions()
    eventually(lambda: sum(each.path.endswith(scene.id) for each in scene.simulator.requests) > 1)
    answer = {"type": response, "decision": "approve"}
    scene.send(f"{kind}_approval_request_result", request_id=action["request_id"], response=answer)
    assert turn.result(30).output_text == "All done."


def test_a_call_announced_while_the_stream_was_down_is_found(app, scene, simulator, reviewer, refund, ran):
    scene.script(LOOK_UP, REFUND)
    turn = app.start(refund=refund, look_up=lambda arguments: simulator.drop_streams())
    reviewer.approve(*scene.asked())
    assert turn.result(30).output_text == "All done."
    assert len(ran) == 1


def test_a_turn_that_ended_while_the_stream_was_down_still_has_its_result(app, scene, simulator):
    scene.script(LOOK_UP)
    simulator.behaviour.pace = 0
    turn = app.start(look_up=lambda arguments: simulator.drop_streams())
    assert turn.result(30).output_text == "All done."
    assert "turn.completed" not in app.events


def test_an_answer_that_is_not_yet_applied_does_not_run_its_handler_again(app, scene, simulator, ran):
    scene.script(LOOK_UP)
    simulator.behaviour.apply_delay = 0.6
    app.start(look_up=lambda arguments: ran.append(simulator.drop_streams())).result(30)
    assert len(ran) == 1


@pytest.mark.parametrize("status", [400, 500])
def test_a_result_is_sent_again_with_the_same_key(app, scene, simulator, monkeypatch, status):
    accept, keys = simulator.service.accept, []

    def refuse_twice(session, event, key):
        if "call_id" in event:
            keys.append(key)
            if len(keys) < 3:
                raise ApiError(status, "invalid_request_error", f"Unknown pending tool call: {event['call_id']}")
        accept(session, event, key)

    monkeypatch.setattr(simulator.service, "accept", refuse_twice)
    app.start(refund=lambda arguments: "Done.").result(30)
    assert keys == [keys[0]] * 3


def test_losing_to_someone_elses_answer_is_no_error(app, scene):
    def refund(arguments):
        scene.send("tool_result", call_id=scene.actions()[0]["call_id"], success=False, error="No.")

    assert app.start(refund=refund).result(30).output_text == "All done."


def test_the_wait_ends_with_the_turn(app, scene, refund, ran):
    turn = app.start(refund=refund)
    scene.asked()
    scene.cancel()
    assert turn.exception(30).reason == "cancelled"
    assert ran == scene.results() == []


def test_an_approval_for_a_call_that_is_no_longer_pending_runs_nothing(app, scene, reviewer, refund, ran):
    scene.script(Together([REFUND, LOOK_UP]))
    turn = app.start(refund=refund)
    [request] = scene.asked()
    scene.send("tool_result", call_id=request["call_id"], success=False, error="No.")  # No event tells of this.
    reads = len(scene.simulator.requests)
    reviewer.approve(request)
    eventually(lambda: len(scene.simulator.requests) > reads)
    scene.send("tool_result", call_id=scene.actions()[0]["call_id"], success=True, output="Found.")
    turn.result(30)
    assert ran == []


def test_leaving_the_block_hangs_up_and_leaves_the_request_open(wb, sdk, scene, simulator, refund):
    with wb.stream(sdk, scene.id, input=REQUEST, tool_handlers={"refund": refund}) as stream:
        reading = in_background(stream.until_done)
        scene.asked()
    reading.result(30)
    eventually(lambda: not simulator.subscribers)
    assert scene.requests()[0]["status"] == "pending"


def test_a_call_with_no_handler_raises_as_in_the_sdk(app):
    error = app.stream(input=REQUEST, iterate=False).exception(30)
    assert (error.reason, error.required_actions[0].name) == ("requires_action", "refund")


def test_a_failed_turn_raises_as_in_the_sdk(app, scene):
    scene.script(Fail("server_error", "It broke."))
    error = app.start().exception(30)
    assert (type(error), error.reason) == (AgentTurnResultError, "failed")


def test_input_to_a_busy_session_points_to_resuming(app, scene):
    scene.start()
    assert "Leave out `input`" in str(app.start().exception(30))


def test_resuming_a_finished_turn_gives_its_result(app, scene):
    scene.script()
    app.start().result(30)
    assert app.resume().result(30).output_text == "All done."


def test_two_workers_on_one_session_run_a_call_once(app, scene, simulator, reviewer, refund, ran):
    scene.start()
    turns = [app.resume(refund=refund) for _ in range(2)]
    eventually(lambda: len(simulator.subscribers) == 2)
    reviewer.approve(*scene.asked())
    assert [turn.result(30).output_text for turn in turns] == ["All done."] * 2
    assert len(ran) == 1
    assert all(each["success"] for each in scene.results())


def test_the_person_it_was_asked_for_is_recorded(app, scene, refund):
    app.stream(input=REQUEST, tool_handlers={"refund": refund}, requested_by="sam")
    assert scene.asked()[0]["requested_by"] == "sam"


def test_a_captured_session_is_gated_and_recorded_whole(wb, sdk, scene, reviewer, refund, ran):
    turn = Application(wb, wb.capture(sdk), scene).start(refund=refund)
    reviewer.approve(*scene.asked())
    turn.result(30)
    assert wb.flush()
    shown = reviewer.api.get(f"/sessions/{scene.id}").json()
    assert (len(ran), shown["verdict"], shown["capture"]["gaps"]) == (1, "completed", [])
