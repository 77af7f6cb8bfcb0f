import re

import pytest
from django.test import Client

from sessions.projections.search.filters import ORDERS
from tests.support.captures import T0, at, command, hosted, message, session, store, turn, usage

DAY = 86_400


@pytest.fixture
def three(project):
    def add(key, start, tokens, seconds, step, status="completed", **fields):
        records = turn(start=start, seconds=seconds, status=status, session_id=key, usage=usage(tokens))
        store(project, session(key, created_at=start, **fields), records, at(start, step, key))

    add("a", T0, 10_000, 30, message("m", "Refund the blue kettle", "user"), metadata={"team": "pay"})
    add("b", T0 + DAY, 900_000, 10, command("c", "pytest", "kettle is blue"), "failed", name="coder")
    add("c", T0 + 2 * DAY, 100, 20, message("m", "Done"), model="unpriced", environment=hosted())


@pytest.fixture(params=["page", "api"])
def listed(request, viewer, api):
    def keys(query):
        if request.param == "api":
            return "".join(row["id"] for row in api("read").get(f"/api/v1/sessions?{query}").json()["data"])
        reply = viewer.get(f"/p/default/sessions/?{query}")
        return "".join(re.findall(r'data-row href="/p/default/sessions/(\w+)/', reply.text))

    return keys


def walk(client, url, **query):
    reply = client.get(url, query).json()
    return reply["data"] + (walk(client, url, **query | {"cursor": reply["next"]}) if reply["next"] else [])


def test_filters_orders_and_search_choose_the_right_sessions(three, listed):
    expected = {
        "": "cba",
        "verdict=failed": "b",
        "verdict=failed&verdict=completed": "cba",
        "agent=coder": "b",
        "model=unpriced": "c",
        "environment=openai_hosted": "c",
        "metadata=team=pay": "a",
        "metadata=team": "a",
        "metadata.team=other": "",
        "from=2026-11-04": "cb",
        "from=2026-11-04&to=2026-11-04": "b",
        "from=0001-01-01&to=9999-12-31": "cba",
        "min_cost=1": "b",
        "min_cost=1e-30&max_cost=1": "ca",
        "sort=oldest": "abc",
        "sort=dearest": "bac",
        "sort=cheapest": "cab",
        "sort=longest": "acb",
        "q=BLUE+kettle": "ba",
        'q="blue kettle"': "a",
        "q=pytest": "b",
        "q=kettle&verdict=completed": "a",
        "q=c": "c",
        'q=kettle"*)': "ba",
        "q=%00kettle%ED%A0%80": "ba",
        "items=1&values=1": "cba",
    }
    assert {query: listed(query) for query in expected} == expected


@pytest.mark.parametrize("query", ["verdict=fine", "from=1/2/26", "min_cost=NaN", "sort=up"])
def test_a_bad_filter_is_refused_by_the_api_and_named_on_the_page(query, api, viewer):
    assert query.split("=")[0] in api("read").get(f"/api/v1/sessions?{query}").json()["detail"]
    assert "is left out" in viewer.get(f"/p/default/sessions/?{query}").text


@pytest.mark.parametrize("query", ["tz=Mars", "tz=%00", "cursor=made-up", "limit=1001"])
def test_a_bad_parameter_is_refused_in_a_sentence(query, api):
    for route in ("sessions", "costs"):
        reply = api("read").get(f"/api/v1/{route}?{query}")
        assert reply.status_code in (400, 422)
        assert reply.json()["detail"].endswith(".")


def test_cursors_and_pages_give_each_session_once_despite_ties(project, three, api, viewer):
    store(project, *(session(f"s{n}") for n in range(50)))
    reader = api("read")
    for sort in ORDERS:
        keys = [row["id"] for row in walk(reader, "/api/v1/sessions", sort=sort, limit=13)]
        pages = [viewer.get("/p/default/sessions/", {"sort": sort, "page": n}).context["page"] for n in (1, 2)]
        assert keys == [each.key for page in pages for each in page]
        assert len(set(keys)) == 53


def test_a_new_session_does_not_shift_a_cursor(project, three, api):
    reader = api("read")
    cursor = reader.get("/api/v1/sessions?limit=1").json()["next"]
    store(project, session("d", created_at=T0 + 9 * DAY))
    assert [row["id"] for row in walk(reader, "/api/v1/sessions", cursor=cursor)] == ["b", "a"]


def test_items_come_in_order_across_cursors(project, api):
    store(project, session(), turn(), *(command(f"c{n}") for n in range(12)))
    items = walk(api("read"), "/api/v1/sessions/sess_1/items", limit=5)
    assert [each["id"] for each in items] == [f"c{n}" for n in range(12)]


def test_the_reference_needs_a_sign_in_or_key_and_loads_nothing_from_elsewhere(viewer, api):
    assert Client().get("/api/v1/openapi.json").status_code == 401
    assert "/api/v1/sessions" in api("read").get("/api/v1/openapi.json").json()["paths"]
    addresses = re.findall(r'(?:src|href)="(.*?)"', viewer.get("/api/v1/docs").text)
    assert addresses
    assert all(address.startswith("/static/") for address in addresses)
