"""A form that is sent again, as a browser without scripts sends it on a reload or a double click."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import time_machine
from django import forms
from django.db import connection
from django.test import Client
from django.urls import get_resolver
from django.utils import timezone

from dashboard.web.submissions.models import Submission
from dashboard.web.submissions.refused_input import SECRET_FIELD
from dashboard.web.submissions.store import delete_old_submissions
from sessions.access.people import add_member, create_user
from sessions.web.access import keys
from tests.support.install import PASSWORD

HOME = "/p/default/"
KEYS, KEY = f"{HOME}settings/keys/", {"name": "ci", "scopes": ["read"]}


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin", "operator", "auditor"))


def opened(client, page, action=""):
    """Return a function that sends a form of this one showing of the page."""
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(page).text)[1]
    return lambda fields: client.post(
        action or page, fields | {"csrfmiddlewaretoken": token}, headers={"Referer": f"http://testserver{page}"}
    )


def shown_once(reply):
    return re.search(r'id="shown-once">(.*?)<', reply.text)[1]


def after(**time):
    return time_machine.travel(timezone.now() + timedelta(**time))


@pytest.mark.parametrize(
    ("page", "fields"),
    [
        ("settings/keys/", KEY),
        ("settings/", {"username": "newcomer", "roles": ["viewer"]}),
        ("settings/webhook/", {"url": "https://example.com/decisions"}),
        ("settings/alerts/", {"name": "Chat", "url": "json://127.0.0.1:9/"}),
        ("settings/privacy/", {"rotate": ""}),
        ("settings/project/", {"action": "create", "new-name": "Second", "new-slug": "second"}),
        ("costs/budgets/new/", {"limit": "5", "per": "session", "thresholds": "100"}),
    ],
)
def test_a_repeat_changes_nothing_and_gets_the_first_reply(project, admin, page, fields):
    def logged():
        return sum(project.streams.model.objects.values_list("record_count", flat=True))

    send, before = opened(admin, HOME + page), logged()
    first, once = send(fields), logged()
    again = send(fields)
    assert before < once == logged()
    assert (again.status_code, again.get("Location"), again.text) == (
        first.status_code,
        first.get("Location"),
        first.text,
    )


def test_a_late_repeat_says_so_and_shows_no_secret(project, admin):
    send = opened(admin, KEYS)
    secret = shown_once(send(KEY))
    assert secret not in str(Submission.objects.values())
    with after(minutes=1):
        page = admin.get(send(KEY).url).text
    assert "already sent" in page
    assert secret not in page
    assert project.keys.count() == 1


def test_other_values_or_a_new_showing_of_the_form_act_again(project, admin):
    send = opened(admin, KEYS)
    secrets = {shown_once(reply) for reply in (send(KEY), send(KEY | {"name": "cd"}), opened(admin, KEYS)(KEY))}
    assert len(secrets) == project.keys.count() == 3


@pytest.mark.django_db(transaction=True)
def test_repeats_that_arrive_together_act_once(project, admin):
    send = opened(admin, KEYS)

    def send_on_this_thread(_):
        try:
            return shown_once(send(KEY))
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(send_on_this_thread, range(3)))) == project.keys.count() == 1


def test_a_form_that_failed_part_of_the_way_is_not_run_again_unasked(project, admin, monkeypatch):
    send, admin.raise_request_exception = opened(admin, KEYS), False
    with monkeypatch.context() as patch:
        patch.setattr(keys, "render", lambda *_: 1 / 0)
        assert send(KEY).status_code == 500
    assert "Check whether it worked" in admin.get(send(KEY).url).text
    assert project.keys.count() == 1


def test_a_form_with_a_mistake_is_not_remembered(admin):
    assert "required" in opened(admin, KEYS)({"name": "ci"}).text
    assert not Submission.objects.exists()


def test_the_sweep_drops_the_reply_and_later_the_rest(admin):
    opened(admin, KEYS)(KEY)
    with after(minutes=1):
        delete_old_submissions()
    assert Submission.objects.get().sealed_reply is None
    with after(days=31):
        delete_old_submissions()
    assert not Submission.objects.exists()


def test_a_repeated_sign_in_gets_the_cookies_of_the_first(project):
    add_member(project, create_user("ann", PASSWORD), ["viewer"], by="a test")
    client = Client(enforce_csrf_checks=True)
    send, cookie = opened(client, "/accounts/login/"), client.cookies["csrftoken"].value
    send({"login": "ann", "password": PASSWORD})
    client.cookies.clear()  # The browser dropped the first reply.
    client.cookies["csrftoken"] = cookie
    assert send({"login": "ann", "password": PASSWORD}).status_code == 302
    assert client.get(HOME).status_code == 200


def test_a_reply_is_not_given_to_someone_who_has_signed_out(admin):
    send = opened(admin, KEYS)
    send(KEY)
    admin.logout()
    assert send(KEY).url == f"/accounts/login/?next={KEYS}"


def test_a_refusal_hands_back_what_was_typed_once(admin):
    reply = opened(admin, f"{HOME}findings/", f"{HOME}findings/acknowledge/")({"note": "<b>Known", "api_key": "sk-1"})
    assert 'id="typed"' not in admin.get(reply.url, headers={"HX-Request": "true"}).text
    typed = json.loads(re.search(r'id="typed"[^>]*>(.*?)</script>', admin.get(reply.url).text)[1])
    assert typed["fields"] == {"note": ["<b>Known"]}
    assert 'id="typed"' not in admin.get(reply.url).text


@pytest.mark.any_database
def test_no_password_input_has_a_name_that_would_be_kept():
    def forms_under(parent):
        return [each for child in parent.__subclasses__() for each in (child, *forms_under(child))]

    assert get_resolver().url_patterns  # Loads every view, and so every form.
    fields = [each for form in forms_under(forms.Form) for each in form.base_fields.items()]
    names = {name for name, field in fields if isinstance(field.widget, forms.PasswordInput)}
    assert "password" in names
    assert {name for name in names if not SECRET_FIELD.search(name)} == set()


def test_acting_on_what_another_tab_removed_returns_to_the_page(admin):
    page = f"{HOME}approvals/freezes/"
    reply = opened(admin, page, f"{page}999/lift/")({})
    assert reply.url == page
    assert "no longer there" in admin.get(page).text
