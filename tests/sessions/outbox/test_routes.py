import pytest

from approvals.core.policy_versions import save_policy
from sessions.access.people import delete_group, ensure_group, set_groups
from sessions.infrastructure.errors import Refused
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.outbox.alerts import alerts_of, raise_alert
from sessions.outbox.destinations import add_destination, change_destination
from sessions.outbox.models import Destination

PAGE, ADDRESS = "/p/default/settings/alerts/", "http://127.0.0.1:9/secret-token"


@pytest.fixture
def destination(project):
    for name in ("finance", "legal"):
        ensure_group(project, name, by="a test")
    return lambda name, **route: add_destination(project, name, ADDRESS, **route, by="a test")


def told(project):
    return sorted(project.destinations.get(pk=alert.subject).name for alert in alerts_of(project))


def changes(project):
    actions = (entry.record.body for entry in read_entries(project.streams.get(name=Stream.ADMINISTRATION)))
    return [action for action in actions if action["type"] == "alerts.destination_changed"]


@pytest.mark.parametrize(
    ("kind", "groups", "expected"),
    [
        ("budget", [], ["all", "finance"]),
        ("integrity", [], ["all", "finance", "pager"]),
        ("approval", ["finance"], ["all", "finance"]),
        ("approval", ["legal"], ["all", "legal"]),
        ("approval", [], ["all", "finance", "legal"]),
    ],
)
def test_an_alert_goes_to_the_destinations_that_take_it(project, destination, kind, groups, expected):
    destination("all")
    destination("pager", kinds=["integrity"])
    destination("finance", groups=["finance"])
    destination("legal", kinds=["approval"], groups=["legal"])
    raise_alert(project, "Trouble", "", "/", kind=kind, groups=groups)
    assert told(project) == expected


def test_a_request_is_announced_to_the_groups_that_can_decide_it(project, destination, member, ask):
    set_groups(member("reviewer"), ["finance"], by="a test")
    save_policy(project, "rules: [{name: Refunds, tool: issue_refund, action: review, reviewers: [finance]}]", by="me")
    destination("finance", kinds=["approval"], groups=["finance"])
    destination("legal", groups=["legal"])
    ask()
    assert told(project) == ["finance"]


def test_only_a_real_change_is_logged_and_never_with_its_address(project, destination):
    ops = destination("ops", kinds=["budget", "approval"])
    assert not change_destination(ops, url=ADDRESS, kinds=["approval", "budget"], groups=[], by="a test")
    assert change_destination(ops, url=f"{ADDRESS}-2", kinds=[], groups=["legal"], by="a test")
    [change] = changes(project)
    assert (change["kinds"], change["groups"], change["new_address"]) == ("all", ["legal"], True)
    assert "secret-token" not in str(change)


@pytest.mark.parametrize("route", [{"kinds": ["budgets"]}, {"groups": ["nobody"]}])
def test_a_route_that_could_never_match_is_refused(destination, route):
    with pytest.raises(Refused, match=r"budgets|nobody"):
        destination("ops", **route)


def test_a_group_that_a_route_names_cannot_be_deleted(project, destination):
    destination("ops", groups=["legal"])
    with pytest.raises(Refused, match="routed to ops"):
        delete_group(project.groups.get(name="legal"), by="a test")


def test_the_page_edits_a_route_and_says_what_nobody_gets(project, destination, member, signed_in):
    admin = signed_in(member("admin"))
    admin.post(PAGE, {"name": "ops", "url": ADDRESS, "kinds": ["approval"], "groups": ["finance"]})
    assert "No destination gets these alerts: approval for legal, outcome," in admin.get(PAGE).text
    page = admin.post(f"{PAGE}{Destination.objects.get().pk}/route/", follow=True).text
    assert ("Every kind" in page, "No destination gets" in page, len(changes(project))) == (True, False, 1)
