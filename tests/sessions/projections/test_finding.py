"""Each way of finding a list's first sessions gives what reading them all would."""

from random import Random

import pytest

from sessions.projections.search import finding, terms
from sessions.projections.search.filters import ORDERS
from sessions.projections.search.finding import Search
from sessions.web.sessions import listing
from tests.support.captures import T0, at, message, session, store

SHARES = {"often": 0.9, "half": 0.5, "some": 0.3, "seldom": 0.08}
QUERIES = [
    *SHARES,
    "often half",
    "half some seldom",
    '"often half"',
    '"half some" often',
    '"half often"',
    "old",
    "none",
]


@pytest.fixture
def in_two_passages():
    """How many of the sessions."""
    return 40


@pytest.fixture
def texts(project, other_project, monkeypatch, in_two_passages):
    """By session, its passages. Sessions are not stored in the order that they started."""
    monkeypatch.setattr(finding, "COUNTED", 6)
    monkeypatch.setattr(finding, "MAX_TRIED", 16)
    monkeypatch.setattr(finding, "_SAMPLE", 3)
    monkeypatch.setattr(terms._SqliteTerm, "_GAP", 1)
    monkeypatch.setattr(terms._SqliteTerm, "_FEW", 3)
    random, made = Random(1), {}
    for number in random.sample(range(40), 40):
        parts = [" ".join(word for word, share in SHARES.items() if random.random() < share) for _ in range(2)]
        made[f"s{number}"] = [parts[0] + " old" * (number < 20), parts[1]][: 1 + (len(made) < in_two_passages)]
    store(project, *(session(key, created_at=T0 + int(key[1:])) for key in made))
    for part in (0, 1):
        said = {key: own[part] or "." for key, own in made.items() if part < len(own)}
        store(project, *(at(T0 + 99, message(f"m{part}", text), key) for key, text in said.items()))
    store(other_project, at(T0, message("m1", "often half some seldom old none")))
    return made


def holds(parts, query):
    phrases = [each.strip() for each in query.split('"') if each] if '"' in query else query.split()
    return all(any(f" {phrase} " in f" {part} " for part in parts) for phrase in phrases)


@pytest.mark.parametrize("in_two_passages", [40, 12])
def test_the_start_of_a_search_is_exact_and_in_order(project, texts):
    ways = set()
    for sessions in (
        project.sessions.order_by(*ORDERS["newest"]),
        project.sessions.order_by(*ORDERS["oldest"]).exclude(key__endswith="3"),
    ):
        for query in QUERIES:
            expected = [each.pk for each in sessions if holds(texts[each.key], query)]
            for least in (2, 7, None):
                ids, is_all = Search(query).leading(sessions, least)
                assert ids == (expected if is_all else expected[: max(least, len(ids))]), (query, least)
                ways.add(is_all)
    assert ways == {True, False}


@pytest.mark.parametrize("query", ["", "half"])
def test_a_long_list_says_how_long_it_is_at_least_and_has_a_last_page(project, texts, viewer, monkeypatch, query):
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    keys = [f"s{number}" for number in range(39, -1, -1) if holds(texts[f"s{number}"], query)]

    def shown(page):
        reply = viewer.get("/p/default/sessions/", {"q": query, "page": page})
        return [each.key for each in reply.context["page"]], reply

    first, reply = shown("junk")
    more_than = reply.context["page"].paginator.more_than
    assert first == keys[:3]
    assert 3 <= more_than < len(keys)
    assert f"More than {more_than} sessions" in reply.text
    assert "page=last" in reply.text
    assert shown(4)[0] == keys[9:12]
    for page in ("last", 99, "9" * 5000):
        last, reply = shown(page)
        assert last == keys[(len(keys) - 1) // 3 * 3 :]
        assert f"of {len(keys)} sessions" in reply.text


def test_the_apis_cursors_reach_every_match(project, texts, api):
    reader, keys, cursor = api("read"), [], ""
    while cursor is not None:
        reply = reader.get("/api/v1/sessions", {"q": "some", "limit": 4, "cursor": cursor}).json()
        keys, cursor = keys + [row["id"] for row in reply["data"]], reply["next"]
    assert keys == [f"s{number}" for number in range(39, -1, -1) if holds(texts[f"s{number}"], "some")]
