import json
import re
import time
from itertools import pairwise

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.core.freezes import freeze
from dashboard.operations.integrity import verify_project
from sessions.ingest.redaction import Redactor
from sessions.ingest.storing import record_action
from sessions.log.reading import read_entries
from sessions.projections.locking import rebuild_project
from tests.approvals.support import APPROVE, policy, post
from tests.support.captures import T0, at, command, event, item, lines, message, session, store, store_bytes, turn
from tests.support.traces_left import tables_holding

# Put together here, so that no scanner takes this file for a leak.
BODY = "Zq7Kx9Wm3Tb5Nv8Rc2Hd6Jf4Lg1Ps0Ya"
KEY = "sk-" + "proj-" + BODY
PEM = "-----BEGIN " + f"RSA PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    "value",
    [
        *(KEY, f"export KEY={KEY};", f"\x1b[0m{KEY}", json.dumps({"a": f"line\n{KEY}"}), f"?k%3D{KEY}", {KEY: 1}),
        *(PEM, PEM[:70], json.dumps(PEM), "ghp" + f"_{BODY}abcd", "xox" + f"b-{BODY}", "sk_" + f"live_{BODY}"),
        *(
            f"curl -H 'Authorization: Basic {BODY}'",
            json.dumps({"authorization": f"Bearer {BODY}"}),
            f"postgres://me:{BODY}@db/x",
        ),
        *({"headers": {"Authorization": BODY}}, {"domain_secrets": [{"name": "A", "value": BODY}]}),
        json.dumps({"domain_secrets": [{"name": "A", "value": BODY}]}),
        f"\ud800\0 {KEY}",
        {"headers": [{"name": "Authorization", "value": f"Basic {BODY}"}]},
    ],
)
def test_a_secret_leaves_a_mark_and_a_finding_and_nothing_else(project, value):
    stored = store(
        project, session(), turn(), item("function_call", "fc_1", name="f", arguments={"deep": [{"er": value}]})
    )
    assert tables_holding(BODY[:12]) == set()
    assert "[redacted " in json.dumps(stored.items.get().content.source)
    assert list(stored.findings.values_list("rule", "item_key")) == [("secret_exposed", "fc_1")]


@pytest.mark.parametrize(
    "text",
    [
        "the task-runner-for-nightly-builds",
        "pip install sk-learn",
        "Authorization: required",
        "https://a.b:8080/@me",
        "postgres://me:$PASSWORD@db",
        "git checkout sk-learn-pipeline-for-churn",
        "authorization = self.request.headers.get(name)",
        "curl -H 'Authorization: Bearer YOUR_API_KEY'",
        "Authorization: token required",
        "Bearer authentication/authorization",
    ],
)
def test_ordinary_text_is_left_alone(project, text):
    assert Redactor(project).mask(text) == text


def test_a_secret_in_a_message_an_error_or_a_refused_line_is_nowhere_and_a_second_import_adds_nothing(project):
    records = session(), turn(status="failed", error={"message": f"Bad key {KEY}"}), message("m", f"Use {KEY}")
    store(project, *records)
    list(rebuild_project(project))
    again = store_bytes(project, lines(*records, {"error": {"message": f"Bad key {KEY}"}}))
    assert (again.stored, BODY in str(again.refused), tables_holding(BODY[:12])) == (0, False, set())


def deltas(*pieces):
    return [
        at(T0 + n, event("turn.output_text.delta", item_id="m", turn_id="turn_1", delta=each))
        for n, each in enumerate(pieces)
    ]


def logged_text(project):
    return "".join(entry.record.body.get("delta", "") for entry in read_entries(project.sessions.get().stream))


@settings(max_examples=60)
@given(
    st.sampled_from([KEY, PEM, f"Authorization: Bearer {BODY}"]),
    st.sets(st.integers(1, 150), max_size=12),
    st.booleans(),
)
def test_a_secret_split_over_deltas_is_masked_wherever_it_is_cut(project, secret, cuts, at_once):
    text = f"Füße: {secret} and then 東京."
    edges = [0, *sorted(cut for cut in cuts if cut < len(text)), len(text)]
    records = deltas(*(text[start:end] for start, end in pairwise(edges)))
    with transaction.atomic():
        for batch in [records] if at_once else [[record] for record in records]:
            store(project, *batch)
        kept = logged_text(project) + str(project.sessions.get().stream.tails)
        assert not any(BODY[start : start + 4] in kept for start in range(len(BODY) - 3))
        assert kept.startswith("Füße: ")
        assert "[redacted " in kept
        assert secret == PEM or " and then 東京." in kept
        transaction.set_rollback(True)


def test_deltas_with_no_secret_are_stored_as_they_came(project):
    for record in deltas("Ask", " the ", "desk-", "top s", "k", "i é"):
        store(project, record)
    assert logged_text(project) == "Ask the desk-top ski é"


def test_a_projects_own_patterns_apply_and_cannot_stall_or_break_ingestion(project, member, signed_in):
    admin = signed_in(member("admin"))
    assert (
        "Pattern 2 is not valid RE2" in admin.post("/p/default/settings/privacy/", {"secret_patterns": "a\n(?=b)"}).text
    )
    assert admin.post("/p/default/settings/privacy/", {"secret_patterns": "ACCT-\\d{6}\n(x+x+)+y\nz.*!|z\nturn"}).url
    stored = store(project, session(), turn(), command("c", output=f"ACCT-123456 {'x' * 10**5} {'z' * 10**6}"))
    assert (tables_holding("123456"), stored.tasks.get().verdict) == (set(), "completed")
    assert "x" * 10**5 in stored.items.get().content.source["output"]


def test_an_approved_call_runs_with_its_real_arguments_which_only_a_logged_reveal_shows(
    project, ask, api, member, signed_in
):
    policy(
        project,
        "name: Live keys, tool: '*', when: \"args.key.startsWith('sk-proj')\", action: review",
        "tool: '*', action: allow",
    )
    reply, application = ask(arguments={"key": KEY, "amount": 1}, reason=f"With {KEY}").json(), api("ask")
    address, editor = f"/p/default/approvals/{reply['id']}/", signed_in(member("reviewer", name="editor"))
    assert (reply["rule"], BODY in str(reply) + editor.get(address).text) == ("Live keys", False)
    assert KEY in editor.post(f"{address}reveal/").text
    editor.post(f"{address}edit/", {"arguments": json.dumps(reply["arguments"] | {"amount": 2}), "revision": 0})
    post(api("review", owner=member("reviewer")), reply["id"], "decisions", APPROVE | {"revision": 1, "reason": KEY})
    assert tables_holding(BODY[:12]) == set()
    assert post(application, reply["id"], "claim").json()["arguments"] == {"key": KEY, "amount": 2}
    post(application, reply["id"], "result", {"success": True, "output": KEY})
    call = item(
        "function_call", "fc", call_id="call_1", name="issue_refund", arguments=json.dumps({"key": KEY, "amount": 1})
    )
    store(project, session(), turn(), call, item("function_call_output", "out", call_id="call_1"))
    assert "Revealed</strong>" in editor.get(address).text
    assert (project.approval_requests.get().sealed_arguments, tables_holding(BODY[:12])) == ("", set())
    assert {each.rule for each in project.findings.all()} == {"secret_exposed"}
    assert verify_project(project).fault == ""


def test_a_rule_sees_a_command_that_hides_inside_a_fake_private_key(project):
    policy(project, "tool: shell, when: \"args.command.contains('rm -rf')\", action: deny")
    store(project, session(), turn(), command("c", PEM.replace(BODY, "; rm -rf /")))
    assert project.findings.filter(rule="unapproved_action").exists()


@pytest.mark.parametrize("cut", [8, 19, 32])
@pytest.mark.parametrize(
    "text", ["postgres://me:{}@db/x", "Bearer {} ", "X-API-Key: {} ", '"domain_secrets": [{{"value": "{}"}}]']
)
def test_a_credential_with_no_prefix_of_its_own_is_masked_when_it_arrives_in_parts(project, text, cut):
    whole = text.format(BODY if " " in text[-1] else f"{BODY[:10]}!{BODY[11:]}")
    cut += whole.index(BODY[:4])
    for record in deltas(whole[:cut], whole[cut:]):
        store(project, record)
    assert not any(BODY[start : start + 4] in logged_text(project) for start in range(len(BODY) - 3))


def test_an_address_that_ends_a_delta_with_its_port_is_left_alone(project):
    for record in deltas("See (http://localhost:80", "00).", " Or http://[::1]"):
        store(project, record)
    assert logged_text(project) == "See (http://localhost:8000). Or http://[::1]"


def test_deltas_may_hold_nuls_and_lone_surrogates(project):
    for record in deltas("a\0", "\ud83d", "\ude00 b"):
        store(project, record | {"event": record["event"] | {"item_id": "m\0\ud800"}})
    assert logged_text(project) == "a\0\ud83d\ude00 b"


def with_patterns(project, *patterns):
    project.secret_patterns = list(patterns)
    project.save()
    return project


def test_own_patterns_reach_the_ids_and_keys_inside_arguments_and_metadata(project, ask):
    policy(with_patterns(project, r"ACCT-\d{6}"), "tool: '*', action: review")
    content = {"id": "ACCT-918273", "balances": {"ACCT-918273": 5}}
    store(project, session(metadata=content), turn(), item("mcp_call", "mcp_1", name="f", arguments=content))
    assert ask(arguments=content).json()["status"] == "pending"
    assert tables_holding("ACCT-918273") == set()


def test_an_own_pattern_that_ends_inside_a_character_masks_all_of_it(project):
    assert re.fullmatch(r"\[redacted [^]]+\]京", Redactor(with_patterns(project, r"pin\C")).mask("pin東京"))


def test_a_slow_pattern_gets_no_more_time_from_many_texts_than_from_one(project):
    started = time.thread_time()
    Redactor(with_patterns(project, "z.*!|z")).mask(["z" * 20_000] * 40)
    assert time.thread_time() - started < 3


def test_a_secret_in_who_asked_or_in_a_freezes_reason_is_nowhere(project, ask):
    freeze(project, "tool", "other", f"Leaked {KEY}", by="a test")
    assert ask(requested_by=KEY, agent=KEY).status_code == 201
    assert tables_holding(BODY[:12]) == set()


def test_a_requester_whose_name_is_masked_still_cannot_approve(project, ask, api, member):
    project.secret_patterns = [r"\w+@example\.com"]
    project.save()
    reviewer = api("review", owner=member("reviewer", name="payer@example.com"))
    assert post(reviewer, ask(requested_by="payer@example.com").json()["id"], "decisions", APPROVE).status_code == 403


def test_an_action_is_masked_by_a_pattern_that_was_added_after_its_caller_started(project):
    type(project).objects.update(secret_patterns=["ACME-[0-9]+"])
    record_action(project, "sess_1", {"type": "hold.placed", "reason": "About ACME-4711"}, by="a test")
    assert "4711" not in project.sessions.get().facts.hold.reason
