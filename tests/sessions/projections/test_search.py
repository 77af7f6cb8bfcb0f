import re

import pytest
from django.db import connection

from sessions.domain.excerpts import excerpt
from sessions.domain.words import phrases_to_show
from sessions.projections.locking import rebuild_project
from sessions.projections.search.finding import Search
from sessions.projections.search.index import PASSAGE_LENGTHS
from sessions.projections.search.matches import best_matches
from tests.support.captures import T0, at, command, message, session, store, turn


def found(project, query):
    narrowed = list(Search(query).narrow(sessions := project.sessions.order_by("key")))
    assert (
        Search(query).leading(sessions, 50) == Search(query).leading(sessions, None) == ([s.pk for s in narrowed], True)
    )
    return [session.key for session in narrowed]


def shown(project, query):
    (match,) = best_matches(project.sessions.values_list("pk", flat=True), Search(query)).values()
    return "".join(f"[{text}]" if marked else text for text, marked in excerpt(match.text, phrases_to_show(query)))


@pytest.fixture
def texts(project):
    store(project, at(T0, message("m1", "Le Café ferme à 東京都 Straße Привет")))
    store(project, at(T0, command("c1", "cat /etc/app.conf", "not found\0here: AND v1.2.3"), "sess_2"))


@pytest.mark.parametrize(
    ("queries", "sessions"),
    [
        (["cafe", "CAFÉ", "cafe\u0301", "strasse", "привет", "東京", "ferme le", '"café ferme"'], ["sess_1"]),
        (["app.conf", "/etc/app.conf", "v1.2.3", "found\0here", "here", "AND", 'not* (found) "', "-cat:"], ["sess_2"]),
        (["京東", '"ferme café"', "cafe cat", "caf", "", "\0", "\ud800", "' & | ! <-> \\ % _", "cafe OR cat"], []),
    ],
    ids=["any script, case or accent", "punctuation is not syntax", "every word must match"],
)
def test_a_query_finds_the_sessions_that_hold_its_words(project, texts, queries, sessions):
    assert {query: found(project, query) for query in queries} == dict.fromkeys(queries, sessions)


def test_search_gives_the_same_after_a_rebuild(project, texts):
    list(rebuild_project(project))
    assert found(project, "cafe") == ["sess_1"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("ferme", "Le Café [ferme] à 東京都 Straße Привет"),
        ("strasse cafe 東京", "Le [Café] ferme à [東京]都 [Straße] Привет"),
        ("cafe ferme", "Le [Café ferme] à 東京都 Straße Привет"),
    ],
)
def test_an_excerpt_marks_every_term_in_its_place(project, texts, query, expected):
    assert shown(project, query) == expected


def test_an_excerpt_marks_only_the_ends_that_were_cut(project):
    store(project, session(), turn(), message("msg_1", "before " * 30 + "kettle boils"))
    assert shown(project, "kettle") == "…ore " + "before " * 8 + "[kettle] boils"


def test_an_excerpt_has_terms_that_are_far_apart_and_marks_no_part_of_a_word(project):
    store(project, session(), turn(), message("msg_1", "other kettle " + "x " * 200 + "the end"))
    assert re.fullmatch(r"other \[kettle\][ x]+…[ x]+\[the\] end", shown(project, "the kettle"))


@pytest.mark.parametrize("phrase", ["alpha omega", "東京"])
def test_a_phrase_is_found_across_the_cut_between_passages(project, phrase):
    store(
        project,
        at(
            T0,
            message("m1", "." * (PASSAGE_LENGTHS[connection.vendor] - len(phrase) // 2 - 2 * (" " in phrase)) + phrase),
        ),
    )
    assert found(project, f'"{phrase}"') == ["sess_1"]


@pytest.mark.parametrize("repeats", [254, 255, 256, 435, 436, 2000])
def test_a_phrase_is_found_however_often_its_words_came_before(project, repeats):
    store(project, session(), turn(), message("m1", "ok " * repeats + "then ok failed"))
    assert [found(project, f'"{each}"') for each in ("ok ok then ok failed", "failed ok")] == [["sess_1"], []]
    assert shown(project, '"ok failed"').endswith("then [ok failed]")


def test_a_phrase_is_found_after_characters_that_each_make_many_words(project):
    store(project, session(), turn(), message("m1", "\ufdfa" * 7000 + " alpha omega"))
    assert found(project, '"alpha omega"') == ["sess_1"]
