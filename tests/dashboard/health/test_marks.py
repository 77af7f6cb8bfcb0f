from random import Random

import pytest

from dashboard.health.diffs import MAX_LINES, diff_of
from dashboard.health.marks import marks_in, steady_parts, varies_by_session
from sessions.domain.versions import without_times_and_ids


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ("aaaa", []),
        ("aaaabbbb", [(4, 0, False)]),
        ("aaaababbbb", [(4, 0, False)]),
        ("aaaaaaaabbbaaaaaaaa", [(8, 0, False), (11, 0, True)]),
        ("aaaa" + "ba" * 50, [(4, 1, False)]),
        ("aaaa" + "bcda" * 20 + "eeee", [(4, 3, False), (84, 0, False)]),
    ],
    ids=["steady", "replaced", "rolling deployment", "rolled back", "side by side", "four side by side"],
)
def test_marks(versions, expected):
    assert [(each.place, each.alongside, each.is_return) for each in marks_in(versions)] == expected


@pytest.mark.parametrize("share", [0.5, 0.1, 0.01])
def test_a_version_that_is_given_to_some_sessions_at_random_is_marked_once(share):
    random = Random(1)
    versions = [False] * 5 + [random.random() < share for _ in range(5000)]
    assert (len(marks_in(versions)), varies_by_session(versions)) == (1, False)


def test_a_name_in_the_text_hides_no_change_to_the_rest_and_makes_none():
    random = Random(1)
    texts = [(f"You help user {random.randrange(30)}. Refund up to ${50 if n < 70 else 80}.",) for n in range(100)]
    assert varies_by_session(texts)
    assert [mark.place for mark in marks_in(steady_parts(texts))] == [70]


@pytest.mark.parametrize(
    "pair",
    [
        ("2026-11-03T10:00:00.123+01:00", "2026-12-30T23:59:01Z"),
        ("Tuesday, November 3, 2026", "Friday, December 11, 2026"),
        ("Tue 3 Nov 2026", "Fri 11 Dec 2026"),
        ("9:05 AM", "11:40 PM"),
        ("1793700000", "1793700555"),
        ("0b9e6c1a-7d51-4e0f-9a55-1f2e3d4c5b6a", "ffffffff-7d51-4e0f-9a55-000000000000"),
    ],
)
def test_times_and_ids_make_no_new_version(pair):
    assert {without_times_and_ids(f"It is {each}. Refund $50.") for each in pair} == {"It is …. Refund $50."}


def test_a_diff_marks_the_words_that_differ_however_far_into_a_line_they_are():
    old, new = ([f"{'word ' * 5000}up to ${limit} at once"] for limit in (50, 80))
    assert [(line.kind, line.changed, line.rest) for line in diff_of(old, new)] == [
        ("removed", "$50", " at once"),
        ("added", "$80", " at once"),
    ]


def test_a_long_diff_says_that_it_is_cut():
    lines = diff_of([], [str(number) for number in range(5000)])
    assert (len(lines), lines[-1].kind) == (MAX_LINES + 1, "skipped")
