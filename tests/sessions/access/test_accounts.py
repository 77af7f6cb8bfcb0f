import re
from datetime import timedelta

import pytest
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.test import Client
from django.utils import timezone

from sessions.access.keys import create_key
from sessions.access.links import issue_link
from sessions.access.models import ApiKey, Link, Role, User
from sessions.access.people import add_member, create_user, deactivate, set_roles
from sessions.infrastructure.errors import Refused
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from tests.support.install import PASSWORD

SETTINGS = "/p/default/settings/"


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin"))


def shown_once(reply):
    return re.search(r'id="shown-once">(.*?)<', reply.text)[1]


def act_on(person, admin, action, **fields):
    return admin.post(f"{SETTINGS}people/{person.pk}/", {"action": action, **fields}, follow=True)


def logged(project):
    return [entry.record.body for entry in read_entries(project.streams.get(name=Stream.ADMINISTRATION))]


def reads(key):
    return Client().get("/api/v1/sessions", headers={"Authorization": f"Bearer {key}"}).status_code == 200


@pytest.fixture(params=["first_account", "invitation", "reset"])
def link(request, project, member):
    if request.param == "first_account":
        return issue_link(project, request.param, roles=Role.values)
    admin = request.getfixturevalue("admin")
    if request.param == "invitation":
        return shown_once(admin.post(SETTINGS, {"username": "newcomer", "roles": ["viewer"]}))
    return shown_once(act_on(member("viewer", name="newcomer"), admin, "reset"))


def test_a_link_survives_a_preview_and_works_once(link):
    client = Client()
    assert client.get(link).status_code == 200
    assert client.post(link, {"username": "newcomer", "password": PASSWORD}, follow=True).status_code == 200
    assert Client().post(link, {"username": "second", "password": "another long phrase"}).status_code == 404
    assert User.objects.get(username="newcomer").check_password(PASSWORD)


def test_a_link_expires(link, monkeypatch):
    later = timezone.now() + timedelta(days=7, seconds=1)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert Client().post(link, {"username": "newcomer", "password": PASSWORD}).status_code == 404


def test_a_weak_password_does_not_spend_a_link(link):
    assert "too short" in Client().post(link, {"username": "newcomer", "password": "short"}).text
    assert Client().get(link).status_code == 200


def test_the_first_account_link_dies_once_there_is_an_account(project, member):
    link = issue_link(project, Link.Purpose.FIRST_ACCOUNT, roles=Role.values)
    member("admin")
    assert Client().get(link).status_code == 404


def test_an_invitation_to_an_existing_account_needs_its_sign_in(admin, member, signed_in, other_project, viewer):
    outsider = member("admin", name="outsider", project=other_project)
    link = shown_once(admin.post(SETTINGS, {"username": "outsider", "roles": ["viewer"]}))
    assert Client().post(link, {"password": PASSWORD}).url.startswith("/accounts/login/")
    assert viewer.post(link).status_code == 403
    assert signed_in(outsider).post(link).url == "/p/default/"


@pytest.fixture
def leaver(other_project):
    """Deactivated in their only project."""
    deactivate(add_member(other_project, create_user("leaver", PASSWORD), ["viewer"], by="a test"), by="a test")
    return User.objects.get(username="leaver")


def sign_in_towards(address, client, password=PASSWORD):
    return client.post("/accounts/login/", {"login": "leaver", "password": password, "next": address})


def test_someone_deactivated_in_their_only_project_accepts_an_invitation_to_another(project, leaver):
    client, link = Client(), issue_link(project, "invitation", username="leaver", roles=["viewer"])
    assert client.get(link).url.startswith("/accounts/login/?next=")
    assert sign_in_towards(link, client).url == link
    assert client.post(link).url == "/p/default/"
    assert [client.get(f"/p/{slug}/").status_code for slug in ("default", "other")] == [200, 404]


def test_only_their_own_invitation_and_password_let_a_deactivated_person_sign_in(project, leaver):
    theirs, anothers = (issue_link(project, "invitation", username=name) for name in ("leaver", "another"))
    assert sign_in_towards(theirs, Client(), "a wrong password").status_code == 200
    assert sign_in_towards(theirs, Client()).url == theirs  # And they leave without accepting.
    assert {sign_in_towards(address, Client()).url for address in (anothers, "/")} == {"/accounts/inactive/"}


def test_an_invitation_does_not_stand_in_for_a_deactivated_persons_second_factor(project, leaver):
    TOTP.activate(leaver, generate_totp_secret())
    client, link = Client(), issue_link(project, "invitation", username="leaver")
    assert sign_in_towards(link, client).url == "/accounts/security/authenticate/"
    assert client.post(link).url.startswith("/accounts/login/")


def test_inviting_someone_deactivated_here_points_to_reactivating(admin, member):
    deactivate(member("viewer"), by="a test")
    assert "to reactivate them" in admin.post(SETTINGS, {"username": "viewer", "roles": ["viewer"]}).text


def test_a_reset_ends_the_accounts_other_sign_ins(admin, member, signed_in):
    person = member("viewer")
    earlier = signed_in(person)
    Client().post(shown_once(act_on(person, admin, "reset")), {"password": PASSWORD})
    assert earlier.get("/p/default/").status_code == 302


def test_an_admin_cannot_reset_an_account_that_is_also_in_a_project_not_theirs(admin, member, other_project):
    person = member("viewer")
    issued_before = shown_once(act_on(person, admin, "reset"))
    add_member(other_project, person.user, ["admin"], by="a test")
    assert "a project that you do not administer" in act_on(person, admin, "reset").text
    assert Client().get(issued_before).status_code == 404


def test_deactivation_ends_sign_ins_and_keys_for_good_and_keeps_history(project, admin, member, signed_in, ask):
    person, approval = member("reviewer"), ask().json()["id"]
    browser, key = signed_in(person), create_key(project, "theirs", ["read"], owner=person, by="a test")
    browser.post(f"/p/default/approvals/{approval}/decide/", {"decision": "deny", "reason": "Not ours"})
    act_on(person, admin, "deactivate")
    assert not reads(key)
    assert "by reviewer" in admin.get(f"/p/default/approvals/{approval}/").text
    assert {"type": "member.deactivated", "user": "reviewer"} in logged(project)
    act_on(person, admin, "reactivate")
    assert not reads(key)
    assert browser.get("/p/default/").status_code == 302


@pytest.mark.parametrize("action", ["deactivate", "save"])
def test_the_last_admin_cannot_go(action, project, admin):
    assert "A project needs an admin" in act_on(project.memberships.get(), admin, action, roles=["viewer"]).text
    assert project.memberships.get().has("admin")


def test_a_key_is_shown_once_stored_as_a_digest_and_revocable(project, admin):
    key = shown_once(admin.post(f"{SETTINGS}keys/", {"name": "reader", "scopes": ["read"]}))
    assert reads(key)
    assert key not in f"{ApiKey.objects.values().get()} {logged(project)} {admin.get(f'{SETTINGS}keys/').text}"
    admin.post(f"{SETTINGS}keys/{project.keys.get().pk}/revoke/")
    assert not reads(key)


@pytest.mark.parametrize(("scopes", "role"), [("review", None), ("review", "admin"), ("review ask", "reviewer")])
def test_a_review_key_needs_a_reviewer_and_cannot_ask(scopes, role, project, member):
    with pytest.raises(Refused):
        create_key(project, "test", scopes.split(), owner=role and member(role), by="a test")


def test_a_review_key_stops_deciding_when_its_owner_stops_reviewing(api, member, ask):
    owner = member("reviewer")
    client, url = api("review", owner=owner), f"/api/v1/approvals/{ask().json()['id']}/decisions"
    set_roles(owner, ["viewer"], by="a test")
    assert client.post(url, {"decision": "approve"}, content_type="application/json").status_code == 403


def test_after_five_wrong_passwords_even_the_right_one_must_wait(project):
    add_member(project, create_user("viewer", PASSWORD), ["viewer"], by="a test")
    assert Client().post("/accounts/login/", {"login": "viewer", "password": PASSWORD}).status_code == 302
    for _ in range(5):
        Client().post("/accounts/login/", {"login": "viewer", "password": "wrong"})
    assert "Too many" in Client().post("/accounts/login/", {"login": "viewer", "password": PASSWORD}).text


def test_groups_are_made_joined_and_deleted_in_the_log(project, admin, member):
    person = member("reviewer")
    admin.post(f"{SETTINGS}groups/", {"name": "finance"})
    act_on(person, admin, "save", roles=["reviewer"], groups=[project.groups.get().pk])
    assert person.groups.get().name == "finance"
    admin.post(f"{SETTINGS}groups/", {"delete": "finance"})
    assert not person.groups.exists()
    assert [act["type"] for act in logged(project)[-3:]] == ["group.created", "member.groups_changed", "group.deleted"]
