import pytest

from approvals.policy.facts import CallFacts
from approvals.policy.reading import read_policy
from approvals.policy.rulings import ruling_for

TRAINEE = """name: Trainees, tool: pay, when: 'agent == "trainee"', action: deny"""


def ruling(*rules, tools=("pay",), agents=()):
    policy = read_policy("rules:\n" + "".join(f"- {{{rule}}}\n" for rule in rules))
    facts = CallFacts({}, tools)
    for agent in agents:
        facts = facts.including(agent=agent)
    return ruling_for(policy, facts)


@pytest.mark.parametrize(
    ("agents", "action"),
    [
        (["senior"], "allow"),
        (["senior", "trainee"], "deny"),
        (["trainee", "senior"], "deny"),
        (["Agent workflow"], "deny"),
        (["Agent workflow", "senior"], "allow"),
        ([], "deny"),
    ],
)
def test_every_agent_that_is_named_counts_and_a_stand_in_is_unknown(agents, action):
    assert ruling(TRAINEE, "tool: pay, action: allow", agents=agents).rule.action == action


@pytest.mark.parametrize(
    ("rules", "action"),
    [
        (["tool: pay, action: deny", "tool: billing.*, action: allow"], "deny"),
        (["tool: billing.*, action: allow", "tool: pay, action: deny"], "deny"),
        (["tool: pay, action: allow"], "review"),
        (["tool: billing.*, action: allow", "tool: '*', action: deny"], "allow"),
    ],
)
def test_a_bare_name_only_tightens(rules, action):
    assert ruling(*rules, tools=("billing.pay",)).rule.action == action


def test_rules_that_ask_for_different_people_must_both_be_met_within_the_shorter_time():
    found = ruling(
        "name: Billing, tool: billing.*, action: review, reviewers: finance",
        "name: Payments, tool: pay, action: review, reviewers: security, expires_in: 5m",
        tools=("billing.pay",),
    )
    assert [rule.name for rule in (found.rule, *found.further)] == ["Billing", "Payments"]
    assert found.rule.expires_in.total_seconds() == 300


def test_a_rule_that_demands_all_that_another_does_stands_for_both():
    found = ruling(
        "name: Billing, tool: billing.*, action: review",
        "name: Payments, tool: pay, action: review, approvals: 2, reviewers: finance",
        tools=("billing.pay",),
    )
    assert (found.rule.name, found.further) == ("Payments", ())


def test_a_dot_in_an_mcp_tools_name_is_no_namespace():
    assert CallFacts({}, ("docs/files.read",)).bare_names == []


def test_every_dotted_suffix_is_a_bare_name():
    assert CallFacts({}, ("a.b.pay", "refund")).bare_names == ["b.pay", "pay"]
