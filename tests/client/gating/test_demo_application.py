"""The demo's application, through the steps of the README's tour."""

import json
import re
from random import Random

import pytest

from dashboard.demo import application
from dashboard.demo.stories import refund
from tests.client.gating.support import in_background
from tests.support.programs import eventually

pytestmark = pytest.mark.any_database


def test_an_edited_refund_waits_through_a_freeze_and_pays_the_edited_amount(
    server, wb, sdk, simulator, reviewer, meddle, monkeypatch
):
    server.add_user("oscar", "operator")
    story, claims = refund(Random(0)), []
    simulator.scripts.update({script.request: script for script in story.scripts})
    monkeypatch.setattr(application, "HEAD_START_SECONDS", 0)
    meddle("/claim", lambda send: claims.append(send()) or claims[-1])
    work = in_background(lambda: application.Application(sdk, wb).work_on(story))
    [session] = eventually(lambda: list(simulator.service.sessions.values()))
    [request] = reviewer.asked(session.id)

    operator, freezes = server.signed_in("oscar"), "/p/default/approvals/freezes/"
    operator.post(freezes, data={"scope": "agent", "name": "refund-desk", "reason": "An incident."})
    try:
        reviewer.approve(reviewer.edit(request, request["arguments"] | {"amount": 7.5}))
        assert eventually(lambda: claims)[0].json()["code"] == "frozen"
    finally:
        operator.post(re.search(rf"{freezes}\d+/lift/", operator.get(freezes).text)[0])
        operator.close()
    work.result(30)
    assert json.loads(session.results[request["call_id"]]["output"])["amount"] == 7.5
    assert "I have refunded $7.5 " in session.items[-1]["content"][0]["text"]
