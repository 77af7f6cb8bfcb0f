"""What people do in Watchbill's pages reaches the application."""

import re
from decimal import Decimal

import pytest

from dashboard.demo.simulator.script import Call
from tests.support.programs import eventually
from tests.support.receiver import receiver
from watchbill_client import verify_webhook


@pytest.fixture(scope="module")
def browser(server):
    server.add_user("olga", "admin,operator,reviewer")
    browser = server.signed_in("olga")
    browser.base_url = f"{server.url}/p/default/"
    yield browser
    browser.close()


def test_the_function_runs_with_the_edited_arguments(app, scene, browser, reviewer, refund, ran):
    turn = app.start(refund=refund)
    [request] = scene.asked()
    edit = {"arguments": '{"amount": 0.1, "account": 107505301260286111}', "revision": request["revision"]}
    assert browser.post(f"approvals/{request['id']}/edit/", data=edit).status_code == 302
    reviewer.approve(*scene.requests())
    turn.result(30)
    assert ran == [{"amount": Decimal("0.1"), "account": 107505301260286111}]


def test_a_frozen_call_runs_only_after_the_thaw(app, scene, browser, reviewer, refund, ran):
    scene.script(Call("pay_out", {}))
    turn = app.start(pay_out=refund)
    [request] = scene.asked()
    browser.post("approvals/freezes/", data={"scope": "tool", "name": "pay_out", "reason": "An incident."})
    reviewer.approve(request)
    assert (app.dispatch(pay_out=refund), ran) == ([request["id"]], [])
    browser.post(re.search(r"approvals/freezes/\d+/lift/", browser.get("approvals/freezes/").text)[0])
    turn.result(30)
    assert ran == [{}]


def test_watchbills_own_webhook_verifies_and_names_the_call(app, scene, browser, reviewer, refund):
    scene.start()
    with receiver() as hook:
        page = browser.post("settings/webhook/", data={"url": f"http://{hook.address}/"})
        try:
            [approval_id] = app.dispatch(refund=refund)
            reviewer.approve(*scene.asked())
            headers, body = eventually(lambda: [each for each in hook.raw if approval_id.encode() in each[1]])[0]
        finally:
            browser.post("settings/webhook/", data={"remove": "1"})
    decision = verify_webhook(body, headers, re.search(r"whsec_[\w+/=]{40,}", page.text)[0])
    assert (decision.id, decision.status, decision.session_id) == (approval_id, "approved", scene.id)
