from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policy.cached_conditions import CachedCondition, arguments_read_by
from approvals.policy.conditions import Condition
from sessions.domain.exact_json import Number

VALUES = [
    *(-1, 0, 1, 500, 501, 2**53, 2**53 + 1, 2**70, True, False, None, [], [500], {}, {"b": 500}, {"b": "x"}),
    *map(Number, ("0.1", "0.10000000000000001", "500.0", "500.0000000000000000001", "1e400")),
    *("", "x", "y", "500", "[number NaN]"),
]
CALLS = [{"tool": "x", "args": args} for value in VALUES for args in ({"a": value}, value)] + [{"tool": "y"}]
comparisons = st.builds(
    "{} {} {}".format,
    st.sampled_from(["args.a", "args.a", "args.a.b", "tool"]),
    st.sampled_from(["<", "<=", "==", "!=", ">=", ">"]),
    st.sampled_from(["500", "0.1", "-1", "0", "9007199254740992", "'x'", '""', "true", "null", "5e2", "499 + 1"]),
)


@settings(max_examples=30)
@given(st.sampled_from(["{0}", "!({0})", "{0} && {1}", "({0}) || {1}"]), comparisons, comparisons)
def test_it_answers_as_the_condition_does(shape, one, other):
    condition = Condition(shape.format(one, other))
    assert list(map(CachedCondition(condition).holds, CALLS)) == list(map(condition.holds, CALLS))


def test_calls_on_the_same_side_of_every_constant_are_evaluated_once(monkeypatch):
    condition, asked = Condition("args.amount > 500 && args.currency == 'USD'"), []
    holds = condition.holds
    monkeypatch.setattr(condition, "holds", lambda variables: asked.append(variables) or holds(variables))
    judge = CachedCondition(condition)
    assert sum(judge.holds({"args": {"amount": amount, "currency": "USD"}}) for amount in range(1000)) == 499
    assert len(asked) == 3


def test_the_arguments_that_a_condition_reads():
    condition = Condition("args.order.total > 5 && args.to.endsWith('args.not') && args.size() > args.order.total")
    assert arguments_read_by(condition) == ["order.total", "to"]
