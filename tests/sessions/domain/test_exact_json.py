"""The quick decoder and encoder must agree with Python's, since stored digests are of what they give."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sessions.domain import exact_json

TEXT = st.text(st.characters(), max_size=8) | st.text(st.characters(max_codepoint=0x7F), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
@example(["\x7f", "\0", "\ud800", "é", 2**64, -(2**63) - 1])
@example({"\x7f": "".join(map(chr, range(0x7F)))})
def test_a_value_is_written_and_read_as_python_does(value):
    written = json.dumps(value, separators=(",", ":"))
    assert exact_json.dumps(value) == written
    assert exact_json.loads(written) == exact_json.loads(written.encode()) == json.loads(written)


@pytest.mark.parametrize("beside", ['"plain"', r'"\u00e9"', r'"\udc00"'])
def test_a_number_keeps_its_spelling(beside):
    written = f"[1.10,1e5,-0.0,1E+400,0.1000000000000000000000000000000000000001,{beside}]"
    assert exact_json.dumps(exact_json.loads(written)) == written


@pytest.mark.parametrize("written", ["NaN", "[1,]", '{"a":1}x', "1e9999999999999999999999", '"\n"', "01"])
def test_what_is_not_json_is_refused(written):
    with pytest.raises(ValueError):  # noqa: PT011
        exact_json.loads(written)
