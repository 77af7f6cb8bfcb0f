import json
from decimal import Decimal
from unittest.mock import patch

import pytest
from django.utils import timezone

from approvals.core.policy_versions import current_version, save_policy
from dashboard.as_code.applying import apply_configuration, export_configuration
from dashboard.costs import own_prices
from sessions.access.models import Membership, Project
from sessions.access.people import deactivate, set_groups
from sessions.changes.deciding import approve
from sessions.infrastructure.encryption import decrypt
from sessions.infrastructure.errors import Refused
from sessions.outbox.destinations import add_destination
from sessions.projections.costs.repricing import reprice_due_sessions
from tests.dashboard.as_code.support import FILE, HOOK, export, logged, put, status
from tests.dashboard.costs.test_prices import set_price
from tests.support.captures import session, store, turn, usage


def test_a_file_is_applied_exactly_and_only_once(ci, project):
    start = len(logged(project))
    assert status(ci, FILE, HOOK=HOOK) == "applied"
    assert current_version(project).source == "".join(line[2:] + "\n" for line in FILE.splitlines()[2:9])
    assert sorted(map(str, project.groups.get(name="finance").members.all())) == ["ann", "bob"]
    budget, destination = project.budgets.get(), project.destinations.get()
    assert (budget.limit, budget.filters, budget.stops) == (Decimal("50.10"), {"agent": "support"}, True)
    assert dict(project.rates.values_list("meter", "usd")) == {"input": Decimal("0.000001"), "output": 40}
    assert (decrypt(destination.sealed_url), destination.groups) == (HOOK, ["finance"])
    records = logged(project)
    sections = ["policy", "groups", "budgets", "prices", "alerts"]
    assert records[start] == {"type": "config.applied", "sections": sections, "owner": "ada"}
    assert {"policy.saved", "budget.added", "prices.set"} < {each["type"] for each in records[start:]}

    assert status(ci, FILE, HOOK=HOOK) == status(ci, export(ci)) == status(ci, "{}") == "unchanged"
    assert logged(project) == records


def test_a_check_gives_the_difference_and_its_effects_and_changes_nothing(ci, project, ask):
    store(project, session(), turn(usage=usage(10**6)))
    ask(arguments={"amount": 500})
    before = export(ci), logged(project)
    checked = put(ci, FILE.replace("0.000001", "5"), "?check=1", HOOK=HOOK).json()
    assert (checked["status"], export(ci), logged(project)) == ("would_apply", *before)
    assert "@@ groups @@\n-groups: {}\n+groups:\n+  finance: [ann, bob]\n" in checked["difference"]
    assert checked["effects"] == [
        "“Large refunds”: 1 recorded, 1 treated differently.",
        "The price of gpt-6-astra takes 1 past task from $10.00 to $5.00.",
    ]
    assert put(ci, FILE.replace("0.000001", "5"), HOOK=HOOK).json() == checked | {"status": "applied"}
    reprice_due_sessions()
    assert project.tasks.get().total_cost == 5


def test_a_price_is_tried_on_past_tasks_once(ci):
    with patch.object(own_prices, "preview_rates", wraps=own_prices.preview_rates) as preview:
        assert (status(ci, FILE, HOOK=HOOK), preview.call_count) == ("applied", 1)


def test_a_policy_in_a_string_with_windows_line_ends_applies_once(ci):
    source = json.dumps({"policy": "rules:\r\n- {tool: pay, action: deny}\r\n"})
    assert (status(ci, source), status(ci, source)) == ("applied", "unchanged")


@pytest.mark.parametrize("query", ["?check", "?check=", "?check=maybe"])
def test_a_check_that_is_asked_for_unclearly_applies_nothing(ci, project, query):
    put(ci, "groups: {new: []}", query)
    assert not project.groups.exists()


def test_a_refusal_in_the_last_step_undoes_the_others(ci, project):
    before = export(ci), logged(project)
    refusal = status(ci, FILE.replace("groups: finance}", "groups: legal}"), HOOK=HOOK)
    assert refusal == "Line 19: There is no reviewer group named 'legal'."
    assert (export(ci), logged(project)) == before


def test_a_section_is_the_whole_list_and_one_that_is_left_out_is_left_alone(ci, project):
    put(ci, FILE, HOOK=HOOK)
    assert status(ci, "budgets: []") == "applied"
    assert (project.budgets.count(), project.destinations.count()) == (0, 1)
    assert status(ci, "\ngroups: {}").startswith("Line 2: The group finance cannot be deleted while it is named by")
    emptied = put(ci, "groups: {}\nalerts: []\nprices: []\npolicy: {rules: []}").json()
    assert (emptied["status"], project.groups.count(), project.destinations.count()) == ("applied", 0, 0)
    assert "is not in the file, and stays" in emptied["warnings"][0]
    assert project.rates.count() == 2


def test_whatever_the_pages_set_up_exports_and_applies_with_no_change(ci, project, ada, api, member, signed_in):
    admin = signed_in(ada)
    api("gateway")
    budget = {"limit": "0.10", "per": "task", "thresholds": "50"}
    for more in (
        {},
        {},
        {"key": "test", "stops": "on"},
        {"agent": "no", "name": "null"},
        {"metadata": "a: b=c=\u202e#"},
    ):
        assert admin.post("/p/default/costs/budgets/new/", budget | more).status_code == 302
    project.keys.filter(owner=None).update(revoked_at=timezone.now())
    set_price(admin, "model", name="function/1e3", tier="flex", input="0", cache_write="1.5")
    set_price(admin, "model", name="both", ends="on")
    set_price(admin, "model", name="both", cache_write=2)
    set_price(admin, "image", name="both", image_input=3, input=1)
    for kind, name in (("mcp", "crm/find"), ("function", "ünï/code"), ("tool", "web_search")):
        set_price(admin, kind, name=name, call="0.01")
        set_price(admin, kind, name=name, call="0.02", source="Second\u2028thoughts")
    set_price(admin, "compute", name="container/4g", minute="10000")
    for name in ("#ops", "#ops", "~"):
        add_destination(project, name, HOOK, by="a test")
    set_groups(gone := member("reviewer", name="007"), ["on", "On", "-"], by="a test")
    deactivate(gone, by="a test")

    records = logged(project)
    reply = put(ci, export(ci)).json()
    assert (reply.get("status"), logged(project)) == ("unchanged", records), reply
    assert [each.partition(": ")[2] for each in reply["warnings"]] == ["007 is deactivated, so cannot vote."] * 3


def test_an_export_of_prices_sets_up_another_project_alike(ci, ada, api, member, other_project, signed_in):
    set_price(admin := signed_in(ada), "model", name="m", ends="on")
    set_price(admin, "model", name="m", output=2)
    set_price(admin, "function", name="f", ends="on")
    other = api("configure", owner=member("admin", project=other_project), project=other_project)
    assert (status(other, export(ci)), export(other)) == ("applied", export(ci))


RULE = "- {tool: pay, action: deny}"


@pytest.mark.parametrize(
    "source",
    [
        f"rules:\n{RULE}",
        f"\n\n# First\nrules:\n  {RULE}\n\n# Last\n\n\n",
        f"---\nrules:\n{RULE}\n...\n",
        f"%YAML 1.1\n---\nrules:\n{RULE}\n",
        f"# Indented\n   rules:\n   {RULE}\n",
        f"\ufeffrules:\r{RULE}\r",
        f"# One\u2028rules:\x85{RULE}",
        '{"rules": [\n{"tool": "pay", "action": "deny"}]}  # JSON',
        "rules:\n- tool: &paying [pay]\n  action: deny\n  when: |\n    args.a >\n  \n      1.10\n"
        "- {tool: *paying, action: allow}",
    ],
)
def test_any_policy_survives_an_export(source, project, other_project):
    save_policy(project, source, by="a test")
    assert apply_configuration(project, export_configuration(project), {}, by="a test").status == "unchanged"
    apply_configuration(other_project, export_configuration(project), {}, by="a test")
    assert current_version(other_project).source.rstrip() == source.rstrip()


def test_a_budget_is_changed_in_place_and_announces_again_only_for_a_new_limit(ci, project):
    put(ci, "budgets: [{per: day, limit: 5}, {per: day, limit: 9}]")
    first, second = project.budgets.order_by("pk")
    for budget in (first, second):
        budget.crossings.create(subject="a day", threshold=80)
    assert status(ci, "budgets: [{per: day, limit: 10}, {name: All, per: day, limit: 5}]") == "applied"
    assert list(project.budgets.order_by("pk").values_list("pk", "name", "limit", "crossings__threshold")) == [
        (first.pk, "All", 5, 80),
        (second.pk, "", 10, None),
    ]


def test_namesakes_among_destinations_keep_their_own_addresses(ci, project):
    _, second = (add_destination(project, "Chat", HOOK + end, by="a test") for end in "12")
    assert "Add the `id`" in status(ci, "alerts: [{name: Chat}]")
    kept = f"alerts: [{{name: Chat, id: {second.pk}}}]"
    assert (status(ci, kept), status(ci, kept)) == ("applied", "unchanged")
    assert decrypt(project.destinations.get().sealed_url) == HOOK + "2"


def test_the_server_reads_no_variable_and_shows_no_address(ci, project, monkeypatch, caplog):
    monkeypatch.setenv("HOOK", HOOK)
    assert status(ci, FILE) == "Line 19: HOOK has no value. Set it where you run `watchbill config`."
    replies = [put(ci, FILE, HOOK=HOOK), rotated := put(ci, FILE, HOOK=HOOK + "2"), unset := put(ci, FILE)]
    assert rotated.json()["effects"] == ["Alerts to Finance go to a new address, from HOOK."]
    assert unset.json()["warnings"] == ["Line 19: HOOK has no value, so Finance keeps the address that it has."]
    mistakes = ["url: U", "url_env: U", "U", "kinds: [U]", "groups: [U]", "id: U", "url_env: 'U"]
    refused = [put(ci, f"alerts: [{{name: Finance, {each.replace('U', HOOK)}}}]") for each in mistakes]
    addresses = [
        "t0ps3cret",
        "slack://t0ps3cret",
        "mailto://t0ps3cret",
        f"{HOOK}\0",
        f"{HOOK}\ud800",
        HOOK + "x" * 2000,
    ]
    refused += [put(ci, FILE, HOOK=each) for each in addresses]
    assert {each.status_code for each in refused} == {400}
    shown = [*(each.text for each in replies + refused), export(ci), json.dumps(logged(project)), caplog.text]
    assert [each for each in shown if "t0ps3cret" in each] == []
    assert decrypt(project.destinations.get().sealed_url) == HOOK + "2"


def test_a_key_configures_only_while_its_owner_is_an_admin(ci, api, ada, member):
    for owner in (None, member("reviewer")):
        with pytest.raises(Refused, match="needs an owner who is an admin"):
            api("configure", owner=owner)
    Membership.objects.filter(pk=ada.pk).update(roles=["reviewer"])
    assert (ci.get("/api/v1/config").status_code, put(ci, "budgets: []").status_code) == (403, 403)


def test_with_two_admins_the_whole_file_waits_as_one_change(ci, project, member, signed_in):
    second = member("admin", name="second")
    Project.objects.update(second_admin=True)
    before = export(ci)
    assert (status(ci, FILE, "?check=1", HOOK=HOOK), project.changes.count()) == ("would_wait", 0)
    first, records = put(ci, FILE, HOOK=HOOK), logged(project)
    again, change = put(ci, FILE, HOOK=HOOK), project.changes.get()
    assert (first.status_code, again.status_code, again.json()["change_id"]) == (202, 202, change.pk)
    assert (export(ci), logged(project)) == (before, records)
    page = signed_in(second).get(change.get_absolute_url()).text
    assert "Anyone who can use ada’s key" in page
    assert "t0ps3cret" not in f"{first.text}{records}{vars(change)}{page}"

    unguarded = put(ci, "budgets: [{per: task, limit: 1}]").json()
    assert (unguarded["status"], "from an earlier file, still waits" in unguarded["warnings"][0]) == ("applied", True)
    approve(change, by=second)
    assert decrypt(project.destinations.get().sealed_url) == HOOK
    assert sorted(project.budgets.values_list("per", flat=True)) == ["day", "task"]
    assert status(ci, FILE.replace("budgets:\n", "budgets:\n  - {per: task, limit: 1}\n"), HOOK=HOOK) == "unchanged"


def test_a_waiting_price_that_new_tasks_show_to_be_misspelt_says_so(ci, project, member, signed_in):
    second = signed_in(member("admin", name="second"))
    Project.objects.update(second_admin=True)
    put(ci, "groups: {new: []}\nprices: [{model: GPT-6-astra, from: 2026-01-01, input: 1}]")
    store(project, session(), turn(usage=usage(10**6)))
    assert "This price would now be refused." in second.get(project.changes.get().get_absolute_url()).text
