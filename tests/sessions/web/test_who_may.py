"""Who may reach each page and route. A new one fails here until it is given a row."""

import pytest
from django.http import QueryDict
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse
from django.utils import timezone

from dashboard.exports.jobs import request_report
from dashboard.exports.selection import Selection
from dashboard.web.api import api as http_api
from sessions.access.links import issue_link
from sessions.access.models import Role, Scope
from sessions.projections.findings.risks import accept_risk, days_allowed
from tests.support.captures import command, session, store, turn

EVERYONE = Role.values
PROJECT_PAGES = {  # who is let in, the method, and the status that they get
    "overview": (EVERYONE, "get", 200),
    "costs": (EVERYONE, "get", 200),
    "tasks": (EVERYONE, "get", 200),
    "cost-change": (EVERYONE, "get", 200),
    "cost-tasks": (EVERYONE, "get", 200),
    "compare": (EVERYONE, "get", 200),
    "cost-compare": (EVERYONE, "get", 200),
    "agents": (EVERYONE, "get", 200),
    "budgets": (EVERYONE, "get", 200),
    "add-budget": (["admin"], "get", 200),
    "remove-budget": (["admin"], "post", 302),
    "statements": (EVERYONE, "get", 200),
    "statement": (EVERYONE, "get", 200),
    "close-month": (["admin"], "post", 302),
    "bill": (EVERYONE, "get", 200),
    "bill-source": (["admin"], "get", 200),
    "prices": (EVERYONE, "get", 200),
    "set-price": (["admin"], "get", 200),
    "tools": (EVERYONE, "get", 200),
    "failures": (EVERYONE, "get", 200),
    "failure": (EVERYONE, "get", 200),
    "resolve-failure": (["operator"], "post", 302),
    "save-view": (EVERYONE, "post", 302),
    "remove-view": (EVERYONE, "post", 302),
    "integrity": (["auditor"], "get", 200),
    "checkpoint": (["auditor"], "post", 200),
    "activity": (["auditor", "admin"], "get", 200),
    "connect": (["admin", "operator"], "get", 200),
    "connect-route": (["admin", "operator"], "get", 200),
    "privacy": (["admin"], "get", 200),
    "session-retention": (EVERYONE, "get", 200),
    "change-retention": (["admin"], "post", 302),
    "reveal": (["reviewer"], "post", 302),
    "sessions": (EVERYONE, "get", 200),
    "session": (EVERYONE, "get", 200),
    "session-conversation": (EVERYONE, "get", 200),
    "session-tree": (EVERYONE, "get", 200),
    "session-note": (["operator"], "post", 302),
    "session-timeline": (EVERYONE, "get", 200),
    "session-branch": (EVERYONE, "get", 200),
    "session-setup": (EVERYONE, "get", 200),
    "session-text": (EVERYONE, "get", 200),
    "session-log": (EVERYONE, "get", 200),
    "session-record": (EVERYONE, "get", 200),
    "session-artifact": (EVERYONE, "get", 404),
    "session-cancel": (["operator"], "post", 302),
    "session-archive": (["operator"], "post", 302),
    "session-costs": (EVERYONE, "get", 200),
    "approvals": (EVERYONE, "get", 200),
    "approvals-csv": (EVERYONE, "get", 302),  # To the page, which says that it does not know these fields.
    "approval": (EVERYONE, "get", 200),
    "pending-count": (EVERYONE, "get", 200),
    "decide": (["reviewer"], "post", 302),
    "edit-arguments": (["reviewer"], "get", 200),
    "record-outcome": (["operator"], "post", 302),
    "deliver-again": (["operator"], "post", 302),
    "policy": (EVERYONE, "get", 200),
    "policy-version": (EVERYONE, "get", 200),
    "edit-policy": (["admin"], "get", 200),
    "approval-statistics": (EVERYONE, "get", 200),
    "freezes": (["operator"], "get", 200),
    "lift-freeze": (["operator"], "post", 302),
    "decision-webhook": (["admin"], "get", 200),
    "findings": (EVERYONE, "get", 200),
    "acknowledge": (["operator"], "post", 302),
    "accept-risk": (["operator"], "post", 302),
    "withdraw-risk": (["operator"], "post", 302),
    "finding-settings": (["admin"], "get", 200),
    "skills": (EVERYONE, "get", 200),
    "import": (["operator"], "get", 200),
    "import-join": (["operator"], "post", 302),
    "session-separation": (["operator"], "get", 200),
    "reports": (["auditor"], "get", 200),
    "download-report": (["auditor"], "get", 302),
    "delete-report": (["auditor"], "post", 302),
    "settings": (["admin"], "get", 200),
    "person": (["admin"], "get", 200),
    "person-names": (["admin"], "get", 200),
    "require-second-factor": (["admin"], "post", 302),
    "groups": (["admin"], "get", 200),
    "changes": (["admin"], "get", 200),
    "rule-change": (["admin"], "get", 200),
    "keys": (["admin"], "get", 200),
    "connection": (["admin"], "get", 200),
    "alerts": (["admin"], "get", 200),
    "slack": (["admin"], "get", 200),
    "alert-route": (["admin"], "get", 200),
    "alert-destination": (["admin"], "post", 302),
    "project-settings": (["admin"], "get", 200),
    "revoke-invitation": (["admin"], "post", 302),
    "revoke-key": (["admin"], "post", 302),
}
SITE_PAGES = {  # the status for someone anonymous, and for someone signed in
    "home": (302, 302),
    "health": (200, 200),
    "plotly-script": (302, 200),
    "link": (404, 404),
    "openai-webhook": (405, 405),
    "otlp-traces": (405, 405),
    "account_login": (200, 302),
    "account_logout": (302, 200),
    "account_inactive": (200, 200),
    "account_change_password": (302, 302),
    "account_set_password": (302, 200),
    "account_reauthenticate": (302, 403),
    "mfa_index": (302, 200),
    "mfa_authenticate": (302, 302),
    "mfa_reauthenticate": (302, 403),
    "mfa_activate_totp": (302, 200),
    "mfa_deactivate_totp": (302, 404),
    "mfa_view_recovery_codes": (302, 404),
    "mfa_generate_recovery_codes": (302, 200),
    "mfa_download_recovery_codes": (302, 404),
    "socialaccount_connections": (302, 200),
    "socialaccount_login_cancelled": (200, 200),
    "openid_connect_login": (404, 404),
    "openid_connect_callback": (404, 404),
}
ROUTES = {
    "post /events": ["ingest"],
    "post /sessions/{session_id}/checks": ["ingest"],
    "post /sessions/{session_id}/charges": ["ingest"],
    "post /sessions/{session_id}/notes": ["ingest"],
    "get /sessions": ["read"],
    "get /sessions/{session_id}": ["read"],
    "get /sessions/{session_id}/items": ["read"],
    "get /metrics": ["read"],
    "get /health": ["read"],
    "get /compare": ["read"],
    "get /changes": ["read"],
    "get /costs": ["read"],
    "get /tools": ["read"],
    "get /failures": ["read"],
    "get /failures/{failure_id}": ["read"],
    "post /failures/{failure_id}/resolve": ["ingest"],
    "post /failures/{failure_id}/reopen": ["ingest"],
    "get /costs/change": ["read"],
    "get /statements": ["read"],
    "get /statements/{month}": ["read"],
    "get /findings": ["read"],
    "get /findings/groups": ["read"],
    "get /accepted-risks": ["read"],
    "post /reports": ["read"],
    "get /reports/{report_id}": ["read"],
    "get /reports/{report_id}/download": ["read"],
    "get /config": ["configure"],
    "put /config": ["configure"],
    "post /approvals": ["ask"],
    "get /approvals": ["read", "ask", "review"],
    "get /approvals.csv": ["read"],
    "get /approvals/{approval_id}": ["read", "ask", "review"],
    "post /approvals/{approval_id}/decisions": ["review"],
    "post /approvals/{approval_id}/claim": ["ask"],
    "post /approvals/{approval_id}/result": ["ask"],
}
PART = {"title": "Change the policy", "before": "", "after": "rules: []"}
FIELDS = {"task": "turn_1", "step": "cmd_1", "block": "0", "decision": "deny", "remove": "", "outcome": "failed"}
FIELDS |= {"route": "sessions"}
BODY = {"decision": "deny", "success": True, "session_id": "sess_1", "call_id": "c", "tool": "t", "arguments": {}}
BODY |= {"passed": True, "name": "n", "amount": "1", "item_id": "cmd_1", "text": "Look"}


def pages(patterns=None, within=()):
    """Each page's name, with the parameters of its address."""
    for each in patterns or get_resolver().url_patterns:
        parameters = (*within, *each.pattern.converters)
        if not isinstance(each, URLResolver):
            yield each.name, parameters
        elif each.namespace != "api":
            yield from pages(each.url_patterns, parameters)


def address(name, values):
    return reverse(name, kwargs={parameter: values[parameter] for parameter in dict(pages())[name]})


@pytest.fixture
def things(project, member, ask):
    store(project, session(), turn(), command("cmd_1", exit_code=1))
    project.policies.create(number=1, source="rules: []")
    issue_link(project, "invitation", username="invited", roles=["viewer"])
    colleague = member("viewer", name="colleague")
    return {
        "project": "default",
        "session_id": "sess_1",
        "number": 1,
        "approval_id": ask(tool="wire_money").json()["id"],
        "member_id": colleague.pk,
        "view_id": colleague.saved_views.create(section="sessions", route="sessions", name="All", shared=True).pk,
        "link_id": project.links.get().pk,
        "destination_id": project.destinations.create(name="Team chat").pk,
        "freeze_id": project.freezes.create(scope="tool", name="other").pk,
        "failure_id": project.failures.get().group,
        "risk_id": accept_risk(project, "open_network", "billing", "Known.", days_allowed(project)[0], by="a test").pk,
        "change_id": project.changes.create(parts=[PART], status="expired", expires_at=timezone.now()).pk,
        "kind": "model",
        "month": "2026-11",
        "route_name": "codex",
        "report_id": request_report(Selection.read(project, QueryDict()), "csv", by="a test").pk,
        "budget_id": project.budgets.create(limit=5, per="day", thresholds=[100]).pk,
        "key_id": project.keys.get().pk,
    }


def call(client, route, things):
    method, path = route.split()
    body = {"data": BODY, "content_type": "application/json"} if method == "post" else {}
    return getattr(client, method)(f"/api/v1{path.format(**things)}", **body)


def test_every_page_and_route_has_a_row():
    assert {name for name, _ in pages()} == {*PROJECT_PAGES, *SITE_PAGES}
    paths = http_api.get_openapi_schema(path_prefix="/")["paths"]
    assert {f"{method} {path}" for path, methods in paths.items() for method in methods} == set(ROUTES)


@pytest.mark.parametrize("role", Role.values)
def test_a_role_reaches_its_own_pages_only(role, things, member, signed_in):
    client = signed_in(member(role))
    for name, (allowed, method, status) in PROJECT_PAGES.items():
        reply = getattr(client, method)(address(name, things), FIELDS)
        assert reply.status_code == (status if role in allowed else 403), name


def test_someone_anonymous_is_sent_to_sign_in(things):
    for name, (_, method, _) in PROJECT_PAGES.items():
        assert getattr(Client(), method)(address(name, things)).url.startswith("/accounts/login/"), name


def test_a_member_of_another_project_finds_nothing_here_or_through_their_own(things, member, signed_in, other_project):
    client = signed_in(member(*Role.values, project=other_project))
    for name, (_, method, _) in PROJECT_PAGES.items():
        send = getattr(client, method)
        assert send(address(name, things), FIELDS).status_code == 404, name
        own = send(address(name, things | {"project": "other"}), FIELDS)
        assert own.status_code == (
            404 if {*dict(pages())[name]} - {"project", "kind", "month", "route_name"} else PROJECT_PAGES[name][2]
        ), name
        body = b"".join(own)
        assert not any(leak in body for leak in (b"sess_1", b"wire_money", b"colleague")), name


def test_pages_outside_any_project_answer_as_listed(viewer):
    for name, statuses in SITE_PAGES.items():
        url = address(name, {"slug": "default", "version": "1", "token": "unknown", "provider_id": "sso"})
        assert (Client().get(url).status_code, viewer.get(url).status_code) == statuses, name


@pytest.mark.parametrize("scope", Scope.values)
def test_a_scope_reaches_its_own_routes_only(scope, things, api, member):
    client = api(scope, owner=member("reviewer", "operator", "admin"))
    for route, allowed in ROUTES.items():
        status = call(client, route, things).status_code
        assert status in ((200, 201, 400, 409) if scope in allowed else (403,)), route


def test_no_route_takes_a_cookie_or_a_made_up_key(things, member, signed_in):
    for client in (Client(), signed_in(member(*Role.values)), Client(headers={"Authorization": "Bearer wb_0"})):
        assert {call(client, route, things).status_code for route in ROUTES} == {401}


def test_a_key_sees_nothing_of_another_project(things, api, member, project, other_project):
    owner = member("reviewer", "admin", project=other_project)
    for route, allowed in sorted(ROUTES.items()):
        client = api(allowed[0], owner=owner, project=other_project)
        if allowed == ["ingest"] and "{" in route:
            call(client, route, things)  # It makes a session of that id in the key's own project.
            assert not project.sessions.get().notes.filter(kind__in=["check", "fee", "comment"]).exists(), route
        elif route.startswith("get /statements"):
            assert '"tasks":0' in (text := call(client, route, things).text), route
            assert '"tasks":1' not in text, route
        elif "{" in route:
            assert call(client, route, things).status_code == 404, route
        elif route == "get /metrics":
            assert "watchbill_sessions{" not in call(client, route, things).text
        elif route == "get /approvals.csv":
            assert len(b"".join(call(client, route, things)).splitlines()) == 1
        elif route == "get /config":
            assert "Team chat" not in call(client, route, things).text
        elif route == "get /compare":
            assert [call(client, route, things).json()[side]["tasks"] for side in "ab"] == [0, 0]
        elif route == "get /costs/change":
            found = client.get("/api/v1/costs/change?from=2026-11-01&to=2026-11-30").json()
            assert (found["before"], found["after"]) == ("0", "0")
        elif route.startswith("get"):
            assert call(client, route, things).json()["data"] == [], route


def test_pages_run_no_script_but_our_own_files(things, viewer):
    for reply in (viewer.get("/p/default/costs/"), Client().get("/accounts/login/"), viewer.get("/nowhere")):
        policy = reply["Content-Security-Policy"].split("; ")
        assert {"script-src 'self'", "default-src 'none'", "frame-ancestors 'none'"} <= set(policy)
