"""Whatever goes wrong, a function runs only on a claim."""

import asyncio

import httpx2
import pytest

from tests.client.gating.support import REQUEST, in_background
from watchbill_client import Outcome, approval_id
from watchbill_client._server import Unavailable

pytestmark = pytest.mark.any_database

IDS = {"session_id": "sess_1", "call_id": "call_1"}


def test_the_sdks_own_dispatch_cannot_run_a_gated_function(sdk, scene, refund, ran, caplog):
    with sdk.beta.agents.sessions.stream(scene.id, input=REQUEST, tool_handlers={"refund": refund}) as stream:
        stream.until_done()
    assert (ran, scene.results()[0]["success"]) == ([], False)
    assert "wb.stream(" in caplog.text


def test_a_call_needs_its_ids(refund):
    with pytest.raises(RuntimeError, match="call_id"):
        refund({})
    with pytest.raises(ValueError, match="call_id"):
        refund.call({}, session_id="sess_1", call_id=None)


def test_an_async_function_is_refused_by_a_sync_stream_before_anyone_is_asked(wb, sdk):
    async def refund(arguments): ...

    with pytest.raises(TypeError, match="AsyncOpenAI"):
        wb.stream(sdk, "sess_1", tool_handlers={"refund": wb.gated(refund)})


def test_a_misspelt_option_is_refused(wb, sdk):
    with pytest.raises(TypeError, match="requested_for"):
        wb.stream(sdk, "sess_1", requested_for="sam")


def test_there_is_no_approval_id_outside_a_gated_function():
    with pytest.raises(RuntimeError):
        approval_id()


@pytest.mark.parametrize("status", [200, 302, 401, 404, 429, 500])
def test_a_reply_that_is_no_approval_runs_nothing(app, connect, inbox, scene, ran, status):
    inbox.fail(status)
    app.start(refund=connect(patience=0.15).gated(ran.append)).result(30)
    [result] = scene.results()
    assert (ran, result["success"]) == ([], False)
    assert "was not run" in result["error"]
    assert str(status) in result["error"]


def test_an_unreachable_watchbill_runs_nothing_and_vouches_for_no_earlier_process(app, connect, inbox, scene, ran):
    inbox.stop()
    scene.start()
    app.resume(refund=connect(patience=0.15).gated(ran.append)).result(30)
    assert ran == []
    assert "cannot be reached" in scene.results()[0]["error"]
    assert "Whether it ran earlier is unknown" in scene.results()[0]["error"]


@pytest.mark.parametrize("arguments", ["[1]", "{", {"amount": float("nan")}])
def test_arguments_that_are_no_json_object_run_nothing(refund, ran, arguments):
    assert not refund.call(arguments, **IDS).success
    assert ran == []


def test_an_explicit_call_runs_once_however_often_it_is_made(scene, reviewer, refund, ran):
    ids = {"session_id": scene.id, "call_id": "call_1"}
    first = in_background(lambda: refund.call({"amount": 10}, **ids, reason="A duplicate charge."))
    [request] = scene.asked()
    reviewer.approve(request)
    expected = Outcome(True, '{"refunded":{"amount":10}}')
    assert first.result(30) == asyncio.run(refund.acall('{"amount": 10.0}', **ids)) == expected
    assert (len(ran), request["tool"], request["reason"]) == (1, "refund", "A duplicate charge.")


def test_an_approved_call_that_returns_with_other_arguments_is_refused(wb, sdk, scene, reviewer, refund, ran):
    [action] = scene.start()
    wb.dispatch(sdk, scene.id, tool_handlers={"refund": refund})
    reviewer.approve(*scene.asked())
    outcome = refund.call({"amount": 10_000}, session_id=scene.id, call_id=action["call_id"])
    assert (outcome.success, ran) == (False, [])


def test_a_claim_whose_reply_was_lost_is_won_again(app, scene, reviewer, refund, ran, meddle):
    replies = []

    def lose_the_first(send):
        replies.append(send())
        if len(replies) == 1:
            raise Unavailable("it cannot be reached")
        return replies[-1]

    meddle("/claim", lose_the_first)
    turn = app.start(refund=refund)
    reviewer.approve(*scene.asked())
    turn.result(30)
    assert (len(replies), len(ran)) == (2, 1)


def test_a_claim_refused_by_a_freeze_is_tried_until_the_thaw(app, scene, reviewer, refund, ran, meddle):
    refusals = [httpx2.Response(409, json={"detail": "Frozen."})] * 2
    meddle("/claim", lambda send: refusals.pop() if refusals else send())
    turn = app.start(refund=refund)
    reviewer.approve(*scene.asked())
    turn.result(30)
    assert (refusals, len(ran)) == ([], 1)


def test_the_agent_gets_the_true_result_when_it_cannot_be_reported(app, server, connect, scene, reviewer, meddle):
    meddle("/result", lambda send: httpx2.Response(503))
    turn = app.start(refund=connect(server.url, server.key, patience=0.15).gated(lambda arguments: "Refunded."))
    reviewer.approve(*scene.asked())
    turn.result(30)
    assert scene.results()[0]["output"] == "Refunded."
