"""Single sign-on gets round neither the second admin nor a required second factor."""

import time

import httpx2
import pytest
from allauth.mfa.totp.internal.auth import TOTP, format_hotp_value, generate_totp_secret, hotp_value
from allauth.socialaccount.providers import registry
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from django.test import Client

from sessions.access.links import issue_link
from sessions.access.names import set_aliases
from sessions.access.people import find_user
from sessions.access.second_factor import require_second_factor
from sessions.changes.credentials import new_link
from sessions.changes.deciding import approve
from sessions.changes.proposing import submit
from tests.sessions.changes.support import logged
from tests.support.identity_provider import CLIENT_ID, CLIENT_SECRET, identity_provider
from tests.support.install import DIRECT


@pytest.fixture(scope="module")
def provider():
    with identity_provider() as provider:
        yield provider


@pytest.fixture
def sign_on(provider, settings, monkeypatch):
    """sign_on("8f2c", path) returns the page at which a new browser with that identity ends up."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    app = {"provider_id": "sso", "name": "Acme", "client_id": CLIENT_ID, "secret": CLIENT_SECRET}
    app["settings"] = {"server_url": f"{provider.url}/.well-known/openid-configuration", "oauth_pkce_enabled": True}
    settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [app]}}
    monkeypatch.setitem(registry.provider_map, "openid_connect", OpenIDConnectProvider)  # As its app would.

    def through_the_provider(subject, path="/p/default/"):
        provider.subject, browser = subject, Client()
        there = browser.post("/accounts/oidc/sso/login/", {"next": path}).url
        return browser.get(httpx2.get(there, **DIRECT).headers["Location"], follow=True)

    return through_the_provider


def test_an_identity_joins_only_by_an_invitation_that_two_admins_approved(project, guarded, sign_on):
    step, path = new_link("invitation", "new", ["admin"], issuer=guarded.ann)
    change = submit(project, [step], by=guarded.ann)
    assert "No account is linked" in sign_on("8f2c", path).text
    assert find_user("new") is None
    approve(change, by=guarded.bob)
    assert sign_on("8f2c", path).context["member"].roles == ["admin"]
    assert logged(project, "member.added")[-1]["approved_by"] == ["user:bob"]
    assert "No account is linked" in sign_on("another", path).text


def test_an_identity_does_not_stand_in_for_a_required_second_factor(project, sign_on):
    require_second_factor(project, True, by="a test")
    joined = sign_on("8f2c", issue_link(project, "invitation", username="new", roles=["viewer"]))
    assert (joined.status_code, "Set up an authenticator app" in joined.text) == (403, True)
    TOTP.activate(find_user("new"), secret := generate_totp_secret())
    asked = sign_on("8f2c")
    assert ("Enter your code" in asked.text, asked.client.get("/p/default/").status_code) == (True, 302)
    code = format_hotp_value(hotp_value(secret, int(time.time()) // 30))
    asked.client.post(asked.request["PATH_INFO"], {"code": code})
    assert asked.client.get("/p/default/").status_code == 200


def test_an_invitation_to_a_name_that_is_taken_says_so(project, team, sign_on):
    path = issue_link(project, "invitation", username="new", roles=["viewer"])
    set_aliases(team.rae, ["new"], by="a test")
    reply = sign_on("8f2c", path)
    assert (reply.status_code, "already a name of rae" in reply.text, find_user("new")) == (403, True, None)
