"""What a project's policy decides with no reviewer."""

import pytest

from dashboard.demo.simulator.script import Call

pytestmark = pytest.mark.any_database

POLICY = """
rules:
  - name: Gold customers get credit
    tool: give_credit
    when: agent == "Support" && metadata.tier == "gold"
    action: allow
  - name: Never drop a table
    tool: drop_table
    action: deny
  - name: Quotes do not last
    tool: accept_quote
    action: review
    expires_in: 1s
"""


@pytest.fixture(scope="module", autouse=True)
def policy(server):
    (server.folder / "policy.yaml").write_text(POLICY)
    server.run("policy", "load", "policy.yaml")


def test_a_rule_on_the_agent_and_metadata_allows_a_call_of_an_uncaptured_session(app, scene, refund, ran):
    scene.script(Call("give_credit", {"amount": 5}))
    app.start(give_credit=refund).result(30)
    assert ran == [{"amount": 5}]


@pytest.mark.parametrize(("tool", "status"), [("drop_table", "denied"), ("accept_quote", "expired")])
def test_a_forbidden_or_expired_call_does_not_run(app, scene, refund, ran, tool, status):
    scene.script(Call(tool, {}))
    app.start(**{tool: refund}).result(30)
    [request], [result] = scene.requests(), scene.results()
    assert (ran, request["status"]) == ([], status)
    assert (result["success"], result["error"]) == (False, request["refusal"])
