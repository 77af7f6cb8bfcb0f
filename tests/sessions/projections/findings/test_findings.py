"""Findings follow the facts, the clock and the settings, and alert only when they are news."""

import time
from datetime import timedelta
from itertools import permutations

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.operations.erasure import erase_log_and_tables
from sessions.ingest.rechecking import check_due_sessions
from sessions.ingest.storing import record_action
from sessions.log.reading import read_entries
from sessions.projections.locking import rebuild_project
from tests.dashboard.exports.support import Document, made, table
from tests.sessions.projections.findings.support import artifact, configure, rules_found, sandboxed, skill
from tests.support.captures import T0, at, command, event, session, store, turn

SETTINGS = "/p/default/settings/findings/"


@pytest.fixture
def operator(member, signed_in):
    return signed_in(member("operator"))


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin"))


@pytest.fixture
def send(api):
    client = api("ingest")

    def over_http(*records):
        assert client.post("/api/v1/events", list(records), content_type="application/json").status_code == 200

    return over_http


@pytest.fixture
def wait(monkeypatch):
    """wait(minutes=5) moves the clock on, and sweeps."""

    def pass_time(**span):
        later = timezone.now() + timedelta(**span)
        monkeypatch.setattr(timezone, "now", lambda: later)
        check_due_sessions()

    return pass_time


def now():
    return int(time.time())


def risky(**fields):
    return sandboxed("enabled", skills=[skill()], **fields)


def stated(project):
    return sorted(project.findings.values_list("rule", "key", "message", "evidence", "item_key", "at", "note"))


def acknowledge(operator, finding):
    name = f"{finding.session.key} {finding.rule} {finding.key}"
    operator.post("/p/default/findings/acknowledge/", {"finding": name, "note": "Known."})


def test_any_order_of_arrival_and_a_rebuild_give_the_same_findings(project):
    configure(project, required_skills={"*": ["ledger", "tax"]})
    work = command("cmd_1", "python skills/ledger/post.py > /srv/q3.csv")
    records = [at(T0, risky()), at(T0 + 1, work), at(T0 + 10, turn()), at(T0 + 11, artifact())]
    results = []
    for order in permutations(records):
        with transaction.atomic():
            for record in order:
                store(project, record)
            results.append(stated(project))
            list(rebuild_project(project))
            results.append(stated(project))
            transaction.set_rollback(True)
    assert len(results[0]) == 4
    assert all(each == results[0] for each in results)


def test_a_finding_goes_when_its_facts_do(project):
    store(project, sandboxed(status="expired"), artifact())
    assert rules_found(project) == ["artifacts_not_archived"]
    copied = {"artifact_id": "art_1", "path": None, "turn_id": None, "sha256": "0" * 64, "size_bytes": 1}
    record_action(project, "sess_1", {"type": "artifact.archived", **copied}, by="a test")
    assert rules_found(project) == []


def test_an_acknowledgement_outlasts_a_rebuild_and_its_findings_absence(project, operator):
    store(project, sandboxed("enabled"))
    acknowledge(operator, project.findings.get())
    configure(project, enabled={"open_network": False})
    assert rules_found(project) == []
    list(rebuild_project(project))
    configure(project)
    assert project.findings.values_list("acknowledged_by", "note").get() == ("user:operator", "Known.")


def test_a_sessions_banner_holds_only_open_findings_in_the_colour_of_the_worst(project, operator):
    def page():
        return operator.get("/p/default/sessions/sess_1/").text

    store(project, risky())
    critical, warning = project.findings.order_by("severity")
    assert 'id="findings" class="banner bad"' in page()
    acknowledge(operator, critical)
    assert 'id="findings" class="banner warn"' in page()
    assert critical.message not in page()
    acknowledge(operator, warning)
    assert 'id="findings" class="hint">2 findings, all <a' in page()


def test_erasure_leaves_nothing_of_a_findings_evidence(project, operator):
    stored = store(project, sandboxed(), turn(), command("cmd_1", "make > /srv/merger.pdf"))
    acknowledge(operator, project.findings.get())
    erase_log_and_tables(stored, "Asked to.", by="a test")
    configure(project, zero_data_retention=True)
    assert rules_found(project) == []
    assert "merger" not in str([entry.record.body for entry in read_entries(stored.stream)])


def test_deltas_cost_no_query_for_findings_or_skills(project):
    started = turn(start=now(), seconds=None, status="in_progress")
    store(project, risky(), started, command("cmd_1", "cat skills/ledger/SKILL.md", status="in_progress"))
    delta = event("", turn_id="turn_1", item_id="cmd_1", delta="more")
    with CaptureQueriesContext(connection) as queries:
        store(project, delta | {"type": "agent.output.command_execution_output.delta"})
    assert not [each for each in queries if "_finding" in each["sql"] or "_skilluse" in each["sql"]]


def test_the_sweep_finds_a_stuck_turn_and_its_end_clears_it(project, send, wait, alerts):
    configure(project, alerting={"turn_stuck": True})
    start = now()
    send(session(), turn(start=start, seconds=None, status="in_progress"))
    wait(minutes=59)
    assert rules_found(project) == []
    wait(minutes=2)
    assert (rules_found(project), len(alerts())) == (["turn_stuck"], 1)
    send(turn(start=start))
    assert rules_found(project) == []


def test_the_sweep_warns_a_day_before_a_session_expires(project, wait):
    store(project, sandboxed(last_active_at=now(), expires_after={"minutes": 7 * 1440}), artifact())
    wait(days=5)
    assert rules_found(project) == []
    wait(days=1, minutes=1)
    assert rules_found(project) == ["artifacts_not_archived"]


def test_a_finding_alerts_once_however_often_it_returns(project, send, alerts):
    send(at(now(), risky(created_at=now())))
    list(rebuild_project(project))
    send(at(now() + 1, sandboxed(created_at=now())))
    send(at(now() + 2, risky(created_at=now())))
    assert [title for title, _ in alerts()] == ["Default: Skills with an open network"]


def test_a_finding_that_no_destination_takes_is_not_counted_as_alerted(project, send, alerts):
    project.destinations.update(kinds=["budget"])
    send(at(now(), risky(created_at=now())))
    assert alerts() == []
    project.destinations.update(kinds=["finding"])
    send(at(now() + 1, sandboxed(created_at=now())))
    send(at(now() + 2, risky(created_at=now())))
    assert len(alerts()) == 1


def test_history_never_alerts(project, send, wait, alerts):
    configure(project, alerting={"turn_stuck": True})
    store(project, risky(created_at=now()), turn(start=now(), seconds=None, status="in_progress"))
    send(risky(id="sess_2", created_at=now() - 86_400))
    wait(minutes=61)
    configure(project, zero_data_retention=True)
    assert {"turn_stuck", "skills_with_open_network", "agents_api_data_rules"} <= set(rules_found(project))
    assert alerts() == []


def test_saved_settings_are_logged_and_applied_to_earlier_sessions(project, admin):
    store(project, sandboxed("restricted", ["a.test"]))
    admin.post(SETTINGS, {"enabled": "allowlist_too_wide", "allowlist": "PyPI.org", "stuck_minutes": 60})
    assert "1 session is still to be checked" in admin.get(SETTINGS).text
    check_due_sessions()
    assert rules_found(project) == ["allowlist_too_wide"]
    assert "pypi.org" in admin.get("/p/default/activity/").text


@pytest.mark.parametrize(
    "wrong",
    [{"allowlist": "https://a.test"}, {"required_skills": "ledger"}, {"handoff_folder": "out"}, {"stuck_minutes": 0}],
)
def test_wrong_settings_are_refused(project, admin, wrong):
    assert "errorlist" in admin.post(SETTINGS, {"stuck_minutes": 60} | wrong).text
    project.refresh_from_db()
    assert project.finding_settings == {}


def test_many_of_one_kind_hide_no_other_and_say_their_fix_once(project, viewer):
    store(project, risky(), *(sandboxed("enabled", id=f"many_{n}") for n in range(55)))
    rows, opened = (viewer.get(f"/p/default/findings/{query}").text for query in ("", "?rule=open_network"))
    assert rows.count("A hosted sandbox can be open") == rows.count("Skills with an open network") == 1
    assert opened.count("A hosted sandbox can be open") == opened.count("Network access is “enabled”.</span>") == 1
    assert "Open network (56)" in viewer.get("/p/default/").text


def test_acknowledging_all_of_a_kind_spares_other_kinds_and_later_findings(project, operator):
    store(project, risky(), sandboxed("enabled", id="sess_2"))
    everything = f"open_network {project.findings.latest('pk').pk}"
    store(project, sandboxed("enabled", id="sess_3"))
    operator.post("/p/default/findings/acknowledge/", {"all": everything, "note": "Known."})
    still_open = project.findings.filter(acknowledged_at=None).values_list("session__key", "rule")
    assert sorted(still_open) == [("sess_1", "skills_with_open_network"), ("sess_3", "open_network")]


def test_reports_carry_a_findings_evidence_and_fix(project):
    store(project, sandboxed("enabled"))
    [row], [line] = Document(made(project))["other_findings"], table(made(project, "csv"), "findings")
    assert "“enabled”.\nTo fix it: Set the" in row[3]
    assert (line["evidence"], line["fix"][:7]) == ("Network access is “enabled”.", "Set the")
