from importlib.resources import files

import pytest

from approvals.policy.reading import read_policy
from approvals.policy.rules import Call
from sessions.domain import exact_json
from sessions.infrastructure.errors import Refused


def applies(action, when, arguments="{}", **session):
    policy = read_policy(f"rules:\n- tool: pay\n  action: {action}\n  when: >-\n    {when}")
    return policy.rule_for(Call("pay", exact_json.loads(arguments), **session)) is not None


@pytest.mark.parametrize(
    ("when", "amount", "holds"),
    [
        ("args.amount > 100", "100.0", False),
        ("args.amount > 100", "100.000000000000000000000001", True),
        ("args.amount > 100.5", "150", True),
        ("100 < args.amount", "99.5", False),
        ("args.amount == 3", "3.0", True),
        ("args.amount <= 0.1", "0.1", True),
        ("args.amount == 107505301260286111", "107505301260286112", False),
        ("args.amount > 100", "1" + "0" * 40, True),
        ("args.amount > 100", "1e999999", True),
        ("args.amount * 1.2 > 100", "90", True),
        ("args.amount in [1, 2.5]", "2.50", True),
        ("args.amount == null", "null", True),
        ("args.amount.exists(each, each.due > 5)", '[{"due": 5.5}]', True),
    ],
)
def test_numbers_compare_by_value_and_to_the_last_digit(when, amount, holds):
    arguments = f'{{"amount": {amount}}}'
    assert applies("allow", when, arguments) == applies("deny", when, arguments) == holds


@pytest.mark.parametrize("arguments", ["{}", "null", "[]", '{"amount": "5"}', '{"amount": true}', '{"amount": null}'])
def test_a_condition_that_cannot_be_evaluated_holds_a_call_and_never_allows_one(arguments):
    assert [applies(action, "args.amount < 100", arguments) for action in ("deny", "review", "allow")] == [
        True,
        True,
        False,
    ]


def test_an_unknown_agent_is_not_taken_for_some_other_agent():
    when = "agent != 'intern' && !has(metadata.risky)"
    assert applies("allow", when, agent="desk", metadata={})
    assert not applies("allow", when)
    assert not applies("allow", "!has(metadata.risky)")


def test_the_first_matching_rule_decides():
    policy = read_policy(
        "rules:\n- {name: A, tool: [drop_*, 'db/*'], action: deny}\n- {name: B, tool: '*', action: allow}"
    )
    assert [policy.rule_for(Call(tool, {})).name for tool in ("drop_x", "db/query", "read")] == ["A", "A", "B"]


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("aprovals: 2", "Use approvals"),
        ("approvals: 0", "whole number"),
        ("expires_in: 30", "its unit"),
        ("expires_in: 99d", "1s to 30d"),
        ("tool: other", "given twice"),
        ("reviewers: []", "empty"),
        ("reviewers: *finance", "quotes"),
        ("when: args.amount >", "not valid CEL"),
        ("when: arg.amount > 1", "`arg` is not known"),
        ("when: args.to.endswith('a')", "`endswith` is not known"),
        ("when: args.to.matches('(')", "regular expression"),
        ("when: ! args.dry_run", "starts with !"),
        ("escalate: {after: 5m}", "`to` is missing"),
        ("if_it_runs: shout", "one of record, alert, cancel"),
        ("name: a\0", "control character"),
    ],
)
def test_an_error_names_its_line(line, says):
    with pytest.raises(Refused, match=r"^Line 4: ") as refusal:
        read_policy(f"rules:\n- tool: pay\n  action: review\n  {line}\n")
    assert says in str(refusal.value)


@pytest.mark.parametrize(
    "source", ["", "# nothing", "rules:", "- a", "rules: [a]", "rules: " + "[" * 9000, " " * 200_000]
)
def test_what_is_no_policy_is_refused(source):
    with pytest.raises(Refused):
        read_policy(source)


def test_the_starter_policy_covers_the_usual_irreversible_actions():
    policy = read_policy(files("approvals.policy").joinpath("starter.yaml").read_text())
    for tool in ("issue_refund", "delete_user", "send_email", "deploy", "drop_table", "github/merge_pull_request"):
        assert policy.rule_for(Call(tool, {})), tool
    destructive = ["rm -rf /data", "sudo rm -f -R x", "git push origin --force", "psql -c 'drop table a'"]
    harmless = ["rm notes.txt", "git push", "ls -R", "confirm -r"]
    assert [line for line in destructive + harmless if policy.rule_for(Call("shell", {"command": line}))] == destructive
    assert policy.rule_for(Call("get_refund", {})) is None
    assert [rule.reach for rule in policy.rules[-2:]] == ["enforced", "partly_enforced"]


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        ("args.force == true", '{"force": "true"}'),
        ("args.force != false", '{"force": "false"}'),
        ("args.command.contains('rm')", '{"command": ["rm -rf /"]}'),
        ("args.command.contains('rm')", '{"command": {"run": "rm"}}'),
        ("size(args.to) > 3", '{"to": null}'),
        ("!has(args.force)", "null"),
        ("!has(args.force)", '"{\\"force\\": tru"'),
    ],
)
def test_a_value_of_the_wrong_type_is_not_taken_for_a_harmless_one(when, arguments):
    assert (applies("deny", when, arguments), applies("allow", when, arguments)) == (True, False)


def test_values_of_the_right_type_still_decide():
    arguments = '{"force": false, "command": "ls", "to": ["a"]}'
    when = "args.force == true || args.command.contains('rm') || args.to.size() > 3 || args.force != has(args.other)"
    assert not applies("deny", when, arguments)


@pytest.mark.parametrize(
    "field",
    [
        r'reviewers: "a\0"',
        r'reviewers: "\ud800"',
        r'name: "\UFFFFFFFF"',
        r'name: "\U00110000"',
        r"when: tool.matches('\UFFFFFFFF')",
        r"when: tool.matches('\ud800')",
        pytest.param(f"when: tool.matches({'(' * 900}'a'{')' * 900})", id="deep"),
    ],
)
def test_what_cannot_be_stored_or_compiled_is_refused_by_its_line(field):
    with pytest.raises(Refused, match=r"^Line 4: (?!'utf-8')"):
        read_policy(f"rules:\n- tool: pay\n  action: review\n  {field}")


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("```yaml\nrules: []\n```", "Markdown fence"),
        ("rules:\n\t- tool: pay", "instead of tabs"),
        ("requester_key:\xa0user\n\nrules: []", "See line 1.* no-break space"),
        ("requester_key:\nrules: []", "Line 1: `requester_key` has no value"),
    ],
)
def test_a_mistake_from_pasting_is_named(source, says):
    with pytest.raises(Refused, match=says):
        read_policy(source)


def test_only_a_number_that_json_lacks_in_a_variable_that_is_used_stops_a_condition():
    assert applies("allow", "args.film == 'Infinity'", '{"film": "Infinity"}', metadata={"score": "[number NaN]"})
    assert not applies("allow", "has(metadata.score)", metadata={"score": "[number NaN]"})
