import re
from datetime import timedelta
from html import unescape

import pytest
from django.db.models import F
from django.utils import timezone

from dashboard.web.saved_views.editing import MAX_VIEWS
from dashboard.web.saved_views.models import SavedView
from sessions.access.people import add_member


def save(client, name="Failures", query="verdict=failed", route="sessions", **boxes):
    return client.post("/p/default/views/", {"name": name, "query": query, "route": route, **boxes}, follow=True)


def remove(client):
    return client.post(f"/p/default/views/{SavedView.objects.get().pk}/remove/", {"route": "sessions"}, follow=True)


def links(client, page="/p/default/sessions/"):
    listed = re.search(r'<nav class="saved-views".*?</nav>', client.get(page).text, re.DOTALL)
    found = re.findall(r'href="(/p/[^"]*)".*?dir="auto">(.*?)</span>', listed[0] if listed else "")
    return {unescape(name): unescape(address) for address, name in found}


@pytest.fixture
def operator(member, signed_in):
    return signed_in(member("operator"))


@pytest.mark.parametrize(
    ("route", "listed_on", "address"),
    [
        ("sessions", "sessions/", "sessions/?verdict=failed&verdict=unfinished"),
        ("findings", "findings/", "findings/?severity=critical"),
        ("approvals", "approvals/", "approvals/?show=history&status=denied"),
        ("costs", "costs/compare/", "costs/?group=model"),
        ("tasks", "tasks/", "tasks/?metadata.team=red"),
        ("cost-tasks", "costs/", "costs/tasks/?metadata.team=red"),
    ],
)
def test_a_view_is_a_link_in_its_own_section(viewer, route, listed_on, address):
    reply = save(viewer, "Mine", address.partition("?")[2], route)
    assert reply.redirect_chain == [(f"/p/default/{address}", 302)]
    assert 'aria-current="true"' in reply.text
    assert links(viewer, f"/p/default/{listed_on}") == {"Mine": f"/p/default/{address}"}
    assert links(viewer, "/p/default/findings/" if route == "sessions" else "/p/default/sessions/") == {}


def test_paging_downloads_and_empty_filters_are_not_kept(viewer):
    save(viewer, query="q=a%26b&page=3&csv=by-day&agent=")
    assert links(viewer) == {"Failures": "/p/default/sessions/?q=a%26b"}


def test_saving_under_the_same_name_replaces_the_view(viewer):
    save(viewer)
    assert "Replaced your view" in save(viewer, " Failures ", "verdict=cancelled").text
    assert links(viewer) == {"Failures": "/p/default/sessions/?verdict=cancelled"}


def test_a_personal_view_is_hidden_even_from_an_admin(viewer, member, signed_in):
    save(viewer)
    admin = signed_in(member("admin"))
    assert links(admin) == {}
    assert remove(admin).status_code == 404
    assert "Removed the view" in remove(viewer).text
    assert links(viewer) == {}


@pytest.mark.parametrize(
    ("role", "may"), [("viewer", False), ("reviewer", False), ("auditor", False), ("operator", True), ("admin", True)]
)
def test_operators_and_admins_share(role, may, member, signed_in):
    reply = save(signed_in(member(role)), shared="on")
    assert ("Share with the project" in reply.text) == may
    assert bool(links(signed_in(member("viewer", name="colleague")))) == may


def test_a_shared_view_is_removed_by_its_owner_or_an_admin(operator, member, signed_in):
    colleague = signed_in(member("operator", name="colleague"))
    for remover in (operator, signed_in(member("admin"))):
        save(operator, shared="on")
        assert "Only an admin, or whoever" in remove(colleague).text
        remove(remover)
        assert not SavedView.objects.exists()


def test_two_people_cannot_share_one_name(operator, member, signed_in):
    save(operator, shared="on")
    assert "Choose another name" in save(signed_in(member("admin")), query="q=other", shared="on").text
    assert SavedView.objects.get().query == "verdict=failed"


def test_a_view_stays_in_its_project(member, signed_in, other_project):
    owner = member("operator")
    add_member(other_project, owner.user, ["admin"], by="a test")
    save(client := signed_in(owner), shared="on")
    assert links(client, "/p/other/sessions/") == {}


def test_there_is_room_for_only_so_many(operator):
    for number in range(MAX_VIEWS):
        save(operator, f"View {number}")
    assert "Remove one first" in save(operator, "Another").text
    assert "Replaced" in save(operator, "View 0").text
    assert "Saved the view" in save(operator, "Another", shared="on").text
    assert len(links(operator)) == MAX_VIEWS + 1


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"name": " "}, "Give the view a name"),
        ({"name": "n" * 41}, "up to 40"),
        ({"query": "q=" + "é" * 9000}, "too long"),
    ],
)
def test_what_does_not_fit_is_refused(viewer, given, said):
    assert said in save(viewer, **given).text
    assert not SavedView.objects.exists()


def test_only_a_page_with_filters_can_be_saved(viewer):
    assert save(viewer, route="settings").status_code == 404


def test_names_and_filters_stay_text(viewer):
    assert "<b>" not in save(viewer, "<b>\0", 'q="><b>%00').text
    assert links(viewer) == {"<b>␀": "/p/default/sessions/?q=%22%3E%3Cb%3E%00"}


@pytest.mark.parametrize(
    ("boxes", "days"), [({}, "from=2026-02-20&to=2026-02-26"), ({"moving": "on"}, "from=2026-02-23&to=2026-03-01")]
)
def test_dates_move_forward_only_if_asked(viewer, boxes, days):
    save(viewer, "Week", "from=2026-02-20&to=2026-02-26", "costs", **boxes)
    SavedView.objects.update(moving_since=F("moving_since") - timedelta(3))
    assert links(viewer, "/p/default/costs/") == {"Week": f"/p/default/costs/?{days}"}


def test_the_days_of_a_task_move_too(viewer):
    save(viewer, "Week", "task_from=2026-02-20", moving="on")
    SavedView.objects.update(moving_since=F("moving_since") - timedelta(3))
    assert links(viewer) == {"Week": "/p/default/sessions/?task_from=2026-02-23"}


def test_a_date_that_cannot_move_is_left_as_it_is(viewer):
    save(viewer, "Odd", "from=soon&to=9999-12-31&tz=../nowhere", "costs", moving="on")
    SavedView.objects.update(moving_since=timezone.localdate() - timedelta(3))
    assert "from=soon&to=9999-12-31" in links(viewer, "/p/default/costs/")["Odd"]
