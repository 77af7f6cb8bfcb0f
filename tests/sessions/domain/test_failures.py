from datetime import UTC, datetime

import pytest

from sessions.domain.failures.messages import message_of
from sessions.domain.failures.occurrences import failure_of
from sessions.domain.failures.patterns import MAX_PATTERN_LENGTH, pattern_of
from sessions.domain.steps import Block, Step

TRACEBACK = """Traceback (most recent call last):
  File "/app/pay.py", line 3, in <module>
    raise error
KeyError: 'total'
"""


@pytest.mark.parametrize(
    ("message", "pattern"),
    [
        ("GET https://x.example/a?b=1 failed.", "GET <url> failed."),
        ("No user ann+1@shop.example", "No user <email>"),
        ("Job 3f2b8c1e-0d4a-4b7e-9a11-5c6d7e8f9a0b is gone", "Job <id> is gone"),
        ("Expired at 2026-11-03T10:00:00.123Z, sorry", "Expired at <time>, sorry"),
        ("Closed since Tue, 03 Nov 2026 10:00:00 GMT", "Closed since <time>"),
        ("connect ECONNREFUSED 10.0.0.7:5432", "connect ECONNREFUSED <address>"),
        ("No route to 2001:db8::8a2e:7334", "No route to <address>"),
        ("cat: /tmp/a b: No such file", "cat: <path> b: No such file"),
        ("src/app.ts:10:4 - error TS2345", "<path> - error TS2345"),
        ("cat: notes.txt: No such file", "cat: <path>: No such file"),
        (r"Cannot open C:\Users\ann\a.txt", "Cannot open <path>"),
        ("Try again in 1m2.5s or 800 ms", "Try again in <duration> or <duration>"),
        ("Larger than 1.5 MB", "Larger than <size>"),
        ("Order A-10442 of cus_NffrFeUfNVHib for $1,200.50", "Order <id> of <id> for $<number>"),
        ("Rows [1, 2, 3] and ['a1', 'b2'] are bad", "Rows [<number>] and ['<id>'] are bad"),
        ("Limit for gpt-6-sol: used 29000. HTTP 429", "Limit for gpt-6-sol: used <number>. HTTP 429"),
        ("make exited with code 137", "make exited with code 137"),
        ("'utf-8' cannot read and/or write application/json", "'utf-8' cannot read and/or write application/json"),
        ("Заказ 17 не найден\0", "Заказ <number> не найден␀"),
    ],
)
def test_the_parts_that_vary_are_taken_out(message, pattern):
    assert pattern_of(message) == pattern


def test_a_group_is_one_tool_with_one_cause():
    def group(message, tool="pay"):
        return failure_of(tool, message, datetime.now(UTC)).group

    assert group("trace 00ab12cd34ef5678") == group("trace 1234567890123456") == group("trace 1e5f")
    others = group("returned 503"), group("returned 404"), group("returned 404", tool="refund")
    assert len({*others, group("KeyError: 'a'"), group("KeyError: 'b'")}) == 5


def failed(problem="exited with code 1", **said):
    return Step(problem=problem, blocks=tuple(Block("output", heading, value) for heading, value in said.items()))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (failed(Output=f"Starting\n{TRACEBACK}Bye"), "KeyError: 'total'"),
        (failed(Error=TRACEBACK), "KeyError: 'total'"),
        (failed(Error="Card declined\nSee the error log"), "Card declined"),
        (failed(Error={"error": {"code": 7, "message": "Card declined"}}), "Card declined"),
        (failed(Error={"type": "x", "content": [{"type": "text", "text": "No parcel"}]}), "No parcel"),
        (failed(Output="0 errors\nok\n\x1b[31mfatal: no remote\x1b[0m\nbuild failed"), "fatal: no remote"),
        (failed(Output="test_a\n>  assert 1\nE   AssertionError: no\n1 failed"), "AssertionError: no"),
        (failed(Output="error.log", Errors="warming up\nout of disk"), "out of disk"),
        (failed(Output="1c1\n< a\n---\n> b"), "diff exited with code 1"),
        (failed("timed out"), "diff timed out"),
    ],
)
def test_the_message_is_the_line_that_says_what_went_wrong(step, message):
    assert message_of(step, "cd /app && LANG=C /bin/diff a b") == message


@pytest.mark.parametrize("piece", ["a", "1", "a.", "/", "a/", "1:", "a-", "1 ", "\n", "<id>, ", "a@"])
def test_huge_output_gives_a_short_pattern_and_its_last_error(piece):
    assert len(pattern_of(message_of(failed(Error=piece * 10**6)))) <= MAX_PATTERN_LENGTH
    assert message_of(failed(Output=piece * 10**6 + "\nerror: no disk")) == "error: no disk"
