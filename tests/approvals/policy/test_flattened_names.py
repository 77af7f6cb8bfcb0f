import pytest

from approvals.policy.flattened_names import respelled
from approvals.policy.rules import Action, Policy, Rule


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"my-crm/*": "review"}, "my-crm/drop_all_x"),
        ({"my-crm/*": "allow", "*/drop-all.?": "review"}, "my-crm/drop-all.x"),
        ({"*/[cd]rop-*": "deny"}, "my_crm/drop-all_x"),
        ({"your-crm/*": "deny", "*": "review"}, "my_crm/drop_all_x"),
        ({"*/drop-*": "allow", "*/drop_*": "deny"}, "my_crm/drop_all_x"),
        ({"*/drop_*": "allow", "*/drop-*": "deny"}, "my_crm/drop-all_x"),
    ],
)
def test_a_name_takes_the_signs_of_the_strictest_rules_that_could_mean_it(rules, expected):
    listed = tuple(Rule(name=tool, tools=(tool,), action=Action(action)) for tool, action in rules.items())
    assert respelled("my_crm/drop_all_x", Policy(rules=listed)) == expected
