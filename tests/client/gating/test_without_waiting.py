"""`wb.dispatch()`, and the webhook that says when to call it again."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from tests.support.programs import eventually
from watchbill_client import Decision, InvalidWebhook, verify_webhook

pytestmark = pytest.mark.any_database

SECRET = "whsec_" + "c2VjcmV0" * 4
DATA = {"id": "apr_1", "status": "approved", "session_id": "sess_1", "call_id": "call_1", "tool": "refund"}


def signed(secret=SECRET, age=0, kind="approval.decided"):
    body, at = json.dumps({"type": kind, "data": DATA}), datetime.now(UTC) - timedelta(seconds=age)
    signature = Webhook(secret).sign("msg_1", at, body)
    headers = {"Webhook-Id": "msg_1", "Webhook-Timestamp": str(int(at.timestamp())), "Webhook-Signature": signature}
    return body.encode(), headers


def test_it_asks_and_returns_with_the_call_undecided(app, scene, refund, ran):
    scene.start()
    assert app.dispatch(refund=refund) == app.dispatch(refund=refund) == [scene.requests()[0]["id"]]
    assert ran == scene.results() == []


def test_once_approved_it_runs_the_call_once_and_answers(app, scene, simulator, reviewer, refund, ran):
    simulator.behaviour.apply_delay = 0.5
    scene.start()
    app.dispatch(refund=refund)
    reviewer.approve(*scene.asked())
    assert app.dispatch(refund=refund) == app.dispatch(refund=refund) == []
    eventually(lambda: scene.session.turns[0]["status"] == "completed")
    assert len(ran) == 1


def test_once_denied_it_tells_the_agent(app, scene, reviewer, refund, ran):
    scene.start()
    app.dispatch(refund=refund)
    reviewer.deny(*scene.asked())
    assert app.dispatch(refund=refund) == ran == []
    assert not scene.results()[0]["success"]


def test_an_approval_that_outlived_its_turn_runs_nothing(app, scene, reviewer, refund, ran):
    scene.start()
    app.dispatch(refund=refund)
    reviewer.approve(*scene.asked())
    scene.cancel()
    eventually(lambda: scene.session.object["status"] == "idle")
    assert app.dispatch(refund=refund) == ran == []


def test_a_signed_webhook_gives_its_decision():
    assert verify_webhook(*signed(), SECRET) == Decision(**DATA)


def test_one_good_signature_among_several_is_enough():
    body, headers = signed()
    headers["Webhook-Signature"] = f"v1,b2xk {headers['Webhook-Signature']}"
    assert verify_webhook(body, headers, SECRET).id == "apr_1"


@pytest.mark.parametrize("fault", [{"secret": "whsec_b3RoZXIh"}, {"age": 600}, {"age": -600}, {"kind": "alert"}])
def test_a_foreign_stale_or_unrelated_webhook_is_refused(fault):
    with pytest.raises(InvalidWebhook):
        verify_webhook(*signed(**fault), SECRET)


def test_a_changed_body_is_refused():
    body, headers = signed()
    with pytest.raises(InvalidWebhook):
        verify_webhook(body.replace(b"sess_1", b"sess_2"), headers, SECRET)


@pytest.mark.parametrize("headers", [{}, {"webhook-signature": "v1,é"}])
def test_missing_or_malformed_headers_are_refused(headers):
    with pytest.raises(InvalidWebhook):
        verify_webhook(b"{}", headers, SECRET)


def test_an_empty_secret_verifies_nothing():
    with pytest.raises(ValueError, match="whsec_"):
        verify_webhook(*signed(), "")
