"""Limits over time: what counts, when it is given back, and that no route or race gets past one."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from functools import partial
from itertools import count

import pytest
import time_machine
from django.db import connection, connections, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals.core import gateway_calls, releasing, voting
from approvals.core.asking import ask
from approvals.core.policy_preview import preview
from approvals.core.policy_versions import policy_in, warnings_about
from approvals.core.restoring import void_open_requests
from approvals.core.sweeping import sweep_requests
from approvals.core.tallies import tally_missing_calls
from approvals.core.unapproved_calls import check_history
from approvals.core.verifying import approvals_fault
from approvals.models import Tally
from approvals.policy.reading import read_policy
from approvals.policy.rules import Call, Policy
from dashboard.operations.erasure import erase_session
from sessions.infrastructure import sql
from sessions.infrastructure.errors import Refused
from sessions.log.reading import read_entries
from tests.approvals.support import let_the_deadline_pass, policy, together
from tests.support.captures import item, session, store, turn
from tests.support.programs import eventually

LIMIT = "name: Daily, tool: pay, limit: {sum: args.amount, per: args.customer, within: 24h, over: 500}, action: "
REVIEW, DENY, ALLOW = LIMIT + "review", LIMIT + "deny", "name: Small, tool: pay, action: allow"
LARGE = "name: Large, tool: pay, when: args.amount > 300, action: review"


@pytest.fixture
def pay(project):
    """pay(99) asks, in a session of its own. With `run=True` it claims the call too."""
    numbers = count()

    def asking(amount, customer="c1", *, tool="pay", run=False, **more):
        call = Call(tool, {"amount": amount, "customer": customer}, **more)
        request, _ = ask(project, f"sess_{next(numbers)}", "call_1", call, by="app")
        if run:
            releasing.claim(request, by="app")
        return request

    return asking


@pytest.fixture
def approve(reviewer):
    return lambda request: voting.decide(request, by=reviewer.member, approve=True, revision=request.revision)


@pytest.fixture
def clock():
    with time_machine.travel(timezone.now()) as clock:
        yield clock


def test_small_refunds_add_up_for_each_customer_to_the_last_digit(project, api):
    policy(project, REVIEW.replace("500", "0.3"), ALLOW)
    application, numbers = api("ask"), count()

    def status(amount, customer):
        question = {"session_id": "s", "call_id": f"c{next(numbers)}", "tool": "pay"}
        question["arguments"] = f'{{"amount": {amount}, "customer": {customer}}}'
        return application.post("/api/v1/approvals", question, content_type="application/json").json()["status"]

    assert [status("0.1", each) for each in ("1042", "1042.0", '"1042"')] == ["approved"] * 3
    assert (status("1e-40", "1042"), status("0", "1042"), status("0.3", "7")) == ("pending", "approved", "approved")
    assert approvals_fault(project) == ""


@pytest.mark.parametrize(("amount", "customer"), [(-400, "c1"), ("5", "c1"), (None, "c1"), (5, None)])
def test_what_cannot_be_evaluated_is_held_and_makes_no_room(project, pay, approve, amount, customer):
    policy(project, REVIEW, ALLOW)
    odd = pay(amount, customer)
    assert odd.rule == "Daily"
    approve(odd)
    releasing.claim(odd, by="app")
    assert [pay(500).status, pay(1).status] == ["approved", "pending"]


def test_only_calls_that_the_condition_matches_are_counted_under_any_name(project, pay):
    counting = "tool: pay, when: args.amount > 5, limit: {within: 1h, over: 2}, action: deny"
    policy(project, counting, "tool: '*', action: allow")
    made = [pay(1), pay(9, tool="billing.pay"), pay(9, tool="other"), pay(9), pay(9, tool="shop.pay"), pay(1)]
    assert [each.status for each in made] == ["approved"] * 4 + ["denied", "approved"]


def test_an_amount_comes_back_when_its_approval_lapses_or_its_release_leaves_the_window(project, pay, clock):
    policy(project, DENY, ALLOW + ", use_within: 2d")
    pay(500)
    let_the_deadline_pass()
    late = pay(500)
    clock.shift(timedelta(hours=30))
    sweep_requests()
    assert (late.status, pay(1).status) == ("approved", "denied")
    releasing.claim(late, by="app")
    releasing.report(late, by="app", success=False)
    clock.shift(timedelta(hours=23))
    assert pay(1).status == "denied"
    clock.shift(timedelta(hours=2))
    sweep_requests()
    assert not Tally.objects.filter(call=late.id).exists()
    assert pay(500).status == "approved"


def test_a_pending_request_takes_no_room_and_is_judged_again_when_it_is_approved(project, pay, approve):
    policy(project, DENY, LARGE, ALLOW)
    first, second, small = pay(400), pay(400), pay(100)
    approve(first)
    with pytest.raises(Refused, match="“Daily” forbids"):
        approve(second)
    assert [each.status for each in (first, second, small)] == ["approved", "denied", "approved"]
    assert approvals_fault(project) == ""


def test_an_allowed_call_keeps_its_room_when_a_person_approves_more(project, pay, approve):
    policy(project, REVIEW, ALLOW)
    allowed, reviewed = pay(400), pay(400)
    approve(reviewed)
    for request in (reviewed, allowed):
        releasing.claim(request, by="app")
    assert pay(1).limits[0]["used"] == "800"


def test_an_edit_cannot_pass_a_limit_and_is_counted_as_edited(project, pay, approve, reviewer_key):
    policy(project, DENY, LARGE, ALLOW)
    pay(200, "full")
    edit = partial(voting.edit, request := pay(400), by=reviewer_key("editor").member, revision=0)
    for arguments in ({"amount": 501, "customer": "c1"}, {"amount": 400, "customer": "full"}):
        with pytest.raises(Refused, match="stricter rule “Daily”"):
            edit(arguments)
    edit({"amount": 250, "customer": "full"})
    approve(request)
    assert [pay(300).status, pay(51, "full").status, pay(50, "full").status] == ["approved", "denied", "approved"]


def test_calls_from_before_the_limit_and_between_its_versions_count(project, pay, approve, clock):
    policy(project, LARGE, ALLOW)
    pay(100, run=True)
    clock.shift(timedelta(hours=30))
    pay(10, tool="pay", run=True), pay(20)
    waiting = pay(301)
    policy(project, REVIEW, ALLOW)
    assert pay(999).limits[0]["used"] == "30"
    approve(waiting)
    releasing.claim(waiting, by="app")
    policy(project, ALLOW)
    pay(4, run=True)
    clock.shift(timedelta(hours=1))
    policy(project, REVIEW.replace("Daily", "Renamed"), ALLOW)
    assert pay(999).limits[0]["used"] == "315"
    policy(project, REVIEW.replace("24h", "92d"), ALLOW)
    assert pay(999).limits[0]["used"] == "415"


def test_a_key_that_is_masked_is_still_one_key(project, pay):
    project.secret_patterns = [r"\w+@example\.com"]
    project.save()
    policy(project, ALLOW)
    releasing.report(pay(200, "ann@example.com", run=True), by="app", success=True)
    policy(project, REVIEW, ALLOW)
    pay(200, "ann@example.com", run=True)
    held = pay(200, "ann@example.com")
    assert (held.status, held.limits[0]["used"], pay(200, "bob@example.com").status) == ("pending", "400", "approved")
    assert "ann@" not in held.limits_json


def test_a_fact_that_arrives_late_brings_a_call_under_the_limit(project, pay):
    policy(project, REVIEW + """, when: 'agent == "trainee"'""", ALLOW)
    pay(400, agent="trainee", run=True)
    request = pay(400, agent="senior")
    store(project, session(request.session_id, name="trainee"))
    with pytest.raises(releasing.NotApproved):
        releasing.claim(request, by="app")
    assert (request.status, request.rule) == ("pending", "Daily")


def test_an_erasure_takes_the_amount_and_holds_that_key_until_the_window_passes(project, pay, clock):
    policy(project, REVIEW, ALLOW)
    request = pay(123, "Marguerite", run=True)
    erase_session(erased := project.sessions.get(), "Asked to", by="a test")
    request.refresh_from_db()
    logged = [entry.record.body for entry in read_entries(project.sessions.get(pk=erased.pk).stream)]
    assert (request.limits, list(Tally.objects.values_list("amount", flat=True))) == ([], [""])
    assert "Marguerite" not in json.dumps(logged, default=str)
    held = pay(1, "Marguerite")
    assert (held.status, held.limits[0]["used"], pay(1).status) == ("pending", None, "approved")
    clock.shift(timedelta(hours=25))
    assert pay(1, "Marguerite").status == "approved"


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer at a time")
@pytest.mark.django_db(transaction=True)
def test_an_erasure_takes_an_amount_that_a_new_limit_is_just_reading(project, pay):
    def erase():
        with closing(connections["default"]):
            erase_session(project.sessions.get(), "Asked to", by="a test")

    policy(project, ALLOW)
    pay(123, run=True)
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        tally_missing_calls(project, read_policy(f"rules: [{{{REVIEW}}}]").rules[0], timezone.now())
        erasing = pool.submit(erase)
        eventually(lambda: erasing.done() or sql.fetch("SELECT 1 FROM pg_locks WHERE NOT granted"))
    erasing.result()
    assert list(Tally.objects.values_list("amount", flat=True)) == [""]


def test_an_approval_that_a_restore_voids_still_counts_since_it_may_have_run(project, pay):
    policy(project, REVIEW, ALLOW)
    pay(500)
    void_open_requests(project)
    assert pay(1).status == "pending"


def test_a_limit_alone_counts_the_hooks_calls_and_holds_only_the_one_that_passes_it(project, api):
    policy(project, REVIEW)
    hook, numbers = api("ask"), count()

    def asked(tool="pay", **more):
        question = {"session_id": "s", "call_id": f"c{next(numbers)}", "tool": tool, "only_if_matched": True}
        question["arguments"] = {"amount": 200, "customer": "c1"}
        return hook.post("/api/v1/approvals", question | more, content_type="application/json")

    assert (asked("other").status_code, asked(only_if_matched=False).json()["status"]) == (204, "pending")
    first, second, third = (asked().json() for _ in range(3))
    store(project, session("s", name="Late news"))
    assert [hook.post(f"/api/v1/approvals/{each['id']}/claim").status_code for each in (first, second)] == [200, 200]
    assert (third["status"], third["rule"]) == ("pending", "Daily")


def test_the_gateway_counts_what_it_shows_and_a_read_shows_no_uncounted_call(project):
    policy(project, DENY)
    call, asker = Call("pay", '{"amount": 300, "customer": "c1"}'), {"by": "app", "requested_by": ""}
    made = [
        gateway_calls.ask_before_showing(project, f"resp_{n}", "c", call, is_readable=True, **asker) for n in range(2)
    ]
    assert [each.status for each in made] == ["approved", "denied"]
    assert gateway_calls.would_be_held(project, call, is_readable=True)


@pytest.mark.django_db(transaction=True)
def test_twenty_calls_that_race_get_only_the_room_that_there_is(project, pay):
    policy(project, REVIEW, ALLOW)
    made = together(*[partial(pay, 99)] * 20)
    assert Counter(each.status for each in made) == {"approved": 5, "pending": 15}


@pytest.mark.django_db(transaction=True)
def test_votes_claims_and_new_calls_that_race_stay_within_the_limit(project, pay, approve):
    policy(project, DENY, "tool: pay, when: args.customer == 'c1' && args.amount == 100, action: review", ALLOW)

    def run(request=None):
        try:
            if request:
                approve(request)
            return releasing.claim(request or pay(50), by="app")["amount"]
        except Refused:
            return 0

    assert sum(together(*[partial(run, pay(100)) for _ in range(8)], *[run] * 12)) == 500


def test_judging_a_call_reads_no_request_that_is_tallied_already(project, pay):
    policy(project, REVIEW.replace("500", "50000"), ALLOW)

    def queries():
        with CaptureQueriesContext(connection) as made:
            pay(1, run=True)
        return len(made)

    counts = [queries() for _ in range(6)]
    assert counts[1] == counts[-1]


def test_the_preview_replays_a_limit_in_order(project, pay, clock):
    policy(project, ALLOW)
    for hours, customer in [(0, "c1"), (1, "c1"), (1, "c2"), (1, "c1"), (22, "c1"), (0, "c1")]:
        clock.shift(timedelta(hours=hours))
        pay(200, customer, run=True)
    current, draft = policy_in(project.policies.get()), policy_in(policy(project, DENY, ALLOW))
    assert [(each.count, each.changed) for each in preview(project, draft, current)] == [(1, 1), (5, 0), (0, 0)]
    assert [each.count for each in preview(project, policy_in(policy(project, REVIEW, ALLOW)), Policy())] == [2, 4, 0]
    assert list(warnings_about(project, draft)) == []


@pytest.mark.parametrize(
    ("rules", "warned"),
    [
        ([ALLOW + ", when: args.amount < 100", REVIEW], True),
        ([REVIEW, DENY.replace("Daily", "Hard").replace("500", "2000"), ALLOW], True),
        ([REVIEW, LARGE + ", approvals: 2", ALLOW], True),
        ([LARGE, DENY, ALLOW], True),
        ([LARGE + ", approvals: 2", REVIEW, ALLOW, "tool: other, action: deny", "tool: '*', action: deny"], False),
    ],
)
def test_a_policy_is_warned_when_its_order_lets_a_laxer_rule_decide(project, rules, warned):
    assert ("asks for less" in " ".join(warnings_about(project, policy_in(policy(project, *rules))))) == warned


def test_calls_that_ran_unasked_are_findings_from_the_one_that_passed_the_limit(project, pay):
    policy(project, REVIEW, ALLOW)
    store(project, session("ran"), turn(session_id="ran"))
    for n in range(4):
        made = item(
            "function_call", f"fc_{n}", call_id=f"c{n}", name="pay", arguments={"amount": 200, "customer": "c1"}
        )
        store(project, session("ran"), made, item("function_call_output", f"out_{n}", call_id=f"c{n}", output="paid"))
    check_history()
    assert sorted(project.findings.values_list("item_key", flat=True)) == ["fc_2", "fc_3"]
    assert "over 500 in args.amount for each args.customer within 24h" in project.findings.first().message
    erase_session(project.sessions.get(key="ran"), "Asked to", by="a test")
    assert not Tally.objects.exists()


def test_a_request_shows_its_limits_the_calls_like_it_and_its_metadata(project, pay, api, viewer):
    policy(project, REVIEW, ALLOW)
    first = pay(200, "<b>", run=True)
    pay(150, "<b>", run=True), pay(200, "other")
    request = pay(200, "<b>", metadata={"team": "<i>"})
    pay(100, "<b>")
    shown = api("read").get(f"/api/v1/approvals/{request.id}").json()
    assert [shown["limits"][0][name] for name in ("key", "used", "amount", "exceeded")] == ["<b>", "450", "200", True]
    groups = [(each["same"], each["count"], each["released"]) for each in shown["earlier_calls"]]
    assert groups == [("arguments", 1, 1), ("args.customer", 2, 2)]
    assert (shown["earlier_calls"][0]["latest"][0]["id"], shown["metadata"]) == (first.id, [{"team": "<i>"}])
    assert "metadata" not in api("ask").get(f"/api/v1/approvals/{request.id}").json()
    page = viewer.get(request.get_absolute_url()).text
    assert all(words in page for words in ("450 of 500 used within 24 hours", "&lt;b&gt;", "&lt;i&gt;", first.id))
    assert "<b>" not in page
