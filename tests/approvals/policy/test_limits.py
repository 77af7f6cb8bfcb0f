from decimal import Decimal

import pytest

from approvals.policy.limits import canonical_key
from approvals.policy.reading import read_policy
from sessions.domain.exact_json import loads
from sessions.infrastructure.errors import Refused


def limited(limit, action="review", more=""):
    return read_policy(f"rules:\n- tool: pay\n  limit: {{{limit}}}\n  action: {action}\n{more}")


@pytest.mark.parametrize(
    ("limit", "action", "problem"),
    [
        ("within: 1h, over: 5", "allow", "only a review or deny rule"),
        ("over: 5", "deny", "`within` is missing"),
        ("within: 1h", "deny", "`over` is missing"),
        ("within: 367d, over: 5", "deny", "1s to 366d"),
        ("within: 1h, over: -5", "deny", "plain digits"),
        ("within: 1h, over: .inf", "deny", "plain digits"),
        ("within: 1h, over: 2.5", "deny", "whole number"),
        ("sum: amount, within: 1h, over: 5", "deny", "`amount` is not known"),
    ],
)
def test_a_mistake_in_a_limit_is_named_by_its_line(limit, action, problem):
    with pytest.raises(Refused, match=f"^Line 3: .*{problem}"):
        limited(limit, action)


@pytest.mark.parametrize(
    ("expression", "value", "amount"),
    [
        ("args.n", "0.10000000000000000000000000000000001", "0.10000000000000000000000000000000001"),
        ("args.n * 3", "0.1", "0.3"),
        ("args.n / 100", "99", "0.99"),
        ("double(args.n)", '"12.5"', "12.5"),
        ("size(args.n)", "[1, 2]", "2"),
        ("args.n", "0e-999999", "0"),
        *(("args.n", each, None) for each in ("-1", '"5"', "true", "null", "[1]", "1e999999999", "1e-999999999")),
        ("args.other", "1", None),
        ("1 / args.n", "0", None),
    ],
)
def test_an_amount_is_exact_or_unknown(expression, value, amount):
    limit = limited(f"sum: '{expression}', within: 1h, over: 5").rules[0].limit
    assert limit.share_of({"args": {"n": loads(value)}}).amount == (amount and Decimal(amount))


def test_one_key_can_be_written_in_several_ways():
    limit = limited("per: [args.shop, args.order], within: 1h, over: 5").rules[0].limit

    def key(order):
        return canonical_key(limit.share_of({"args": {"shop": "a", "order": loads(order)}}).key)

    assert len(set(map(key, ["1042", "1042.0", "1.042e3", '"1042"', '" 1042 "', '"1042.00"']))) == 1
    assert len(set(map(key, ["1042", '"01042"', "10420", "1", "true", '"a"', '"A"']))) == 7


def test_an_example_can_be_the_last_of_several_equal_calls():
    rest = "- {tool: pay, action: allow}\nexamples:\n- {tool: pay, args: {n: 100}, times: %d, action: allow}"
    limited("sum: args.n, within: 1h, over: 500", more=rest % 5)
    with pytest.raises(Refused, match=r"^Line 7: .*says review"):
        limited("sum: args.n, within: 1h, over: 500", more=rest % 6)
