"""JSON values at the edges of what a column, a calendar or an encoding can hold."""

from hypothesis import strategies as st

from sessions.domain.exact_json import Number

AWKWARD_TEXT = [
    *("", " ", "a\0b", "\ud800", "a\udc80", "\r\n", "²", "..", "a/b", "*", "-1", "NaN", "values", "items", "é" * 3000),
    *("0001-01-01", "9999-12-31", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "5138-01-01T00:00:00Z"),
    *("9" * 18, "9" * 5000, "1e999999999", '{"a": 1e999999999}', "[" * 5000, "http://[", "\ufdfa" * 200),
]
AWKWARD_NUMBERS = [
    *(0, -1, 2**31 - 1, 2**31, 10**10 - 1, 10**11 - 1, 2**63, -(2**63) - 1, 10**400),
    *map(Number, ("0.5", "-0.0", "1e400", "1e999999999", "1e-999999999", "0e999999999")),
]
AWKWARD = [None, True, False, [], {}, [None], [[]], [{}], {"a\0": {"\ud800": []}}, *AWKWARD_TEXT, *AWKWARD_NUMBERS]

_TEXT = st.text(st.characters(exclude_categories=()), max_size=20)
any_json = st.recursive(
    st.sampled_from(AWKWARD) | st.integers() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
    max_leaves=4,
)
