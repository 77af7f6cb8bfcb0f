"""One row for each rule and agent, and accepting its risk."""

import time
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from dashboard.operations.erasure import erase_log_and_tables
from sessions.ingest.storing import record_action
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.projections.findings.models import Finding
from sessions.projections.findings.risks import open_findings
from sessions.projections.locking import rebuild_project
from tests.dashboard.exports.support import Document, made, table
from tests.sessions.projections.findings.support import sandboxed, skill
from tests.support.captures import T0, at, store, turn
from tests.support.traces_left import tables_holding

HOME = "/p/default/"


@pytest.fixture
def operator(member, signed_in):
    return signed_in(member("operator"))


@pytest.fixture
def read(api):
    client = api("read")
    return lambda path: client.get(f"/api/v1/{path}").json()


@pytest.fixture(autouse=True)
def two_agents(project):
    later = sandboxed("enabled", id="sess_2", created_at=T0 + 3 * 86_400, metadata={"team": "tax"})
    store(
        project, sandboxed("enabled"), later, turn(session_id="sess_2"), sandboxed("enabled", id="sess_3", name="coder")
    )


def in_days(days):
    return (timezone.now() + timedelta(days)).date().isoformat()


def accept(operator, **fields):
    form = {"rule": "open_network", "agent": "billing", "reason": "It needs the web.", "until": in_days(7)} | fields
    return operator.post(f"{HOME}findings/accept/", form, follow=True).text


def still_open(project):
    return sorted(open_findings(project).values_list("session__key", flat=True))


def test_a_row_opens_into_exactly_its_findings_under_any_filter(read, viewer):
    billing, coder = read("findings/groups")["data"]
    assert (billing["agent"], billing["count"], coder["count"], billing["cost"]) == ("billing", 2, 1, None)
    assert billing["first_seen"] < billing["last_seen"]
    assert "?rule=open_network&amp;agent=billing" in viewer.get(f"{HOME}findings/").text
    for query, keys in {
        "": ["sess_2", "sess_1"],
        "metadata.team=tax": ["sess_2"],
        f"to={billing['first_seen'][:10]}": ["sess_1"],
        "severity=critical": [],
    }.items():
        query += "&rule=open_network&agent=billing"
        assert [each["session_id"] for each in read(f"findings?{query}")["data"]] == keys
        assert sum(each["count"] for each in read(f"findings/groups?{query}")["data"]) == len(keys)
        page = viewer.get(f"{HOME}findings/?{query}").text
        assert [key for key in ("sess_3", "sess_2", "sess_1") if f"/sessions/{key}/" in page] == keys
    first = read("findings?limit=2")
    assert len(first["data"] + read(f"findings?limit=2&cursor={first['next']}")["data"]) == 3
    assert read("findings?show=all")["detail"].startswith("show:")


def test_one_act_covers_present_and_later_findings_through_a_rebuild_until_it_is_withdrawn(project, operator):
    before = sum(project.streams.values_list("record_count", flat=True))
    accept(operator)
    assert sum(project.streams.values_list("record_count", flat=True)) == before + 1
    assert "accepted already" in accept(operator)
    store(project, sandboxed("enabled", id="sess_4"))
    list(rebuild_project(project))
    assert still_open(project) == ["sess_3"]
    withdraw = f"{HOME}findings/accepted/{project.accepted_risks.get().pk}/withdraw/"
    operator.post(withdraw)
    assert len(still_open(project)) == 4
    assert "withdrawn already" in operator.post(withdraw, follow=True).text
    assert "Withdrawn by user:operator" in Document(made(project))["accepted_risks"][0][3]


def test_it_lapses_at_the_end_of_its_day_in_the_projects_zone(project, operator, read):
    project.reporting_zone = "Asia/Tokyo"
    project.save()
    accept(operator)
    with time_machine.travel(f"{in_days(7)} 14:59 +0000"):
        assert still_open(project) == ["sess_3"]
    with time_machine.travel(f"{in_days(7)} 15:00 +0000"):
        assert (len(still_open(project)), read("accepted-risks")["data"][0]["status"]) == (3, "lapsed")


def test_it_shows_wherever_a_finding_does(project, operator, read):
    accept(operator)
    page = operator.get(f"{HOME}sessions/sess_1/").text
    assert "risk accepted</a> by operator" in page
    assert 'id="findings" class="banner' not in page
    assert "Open network (1)" in operator.get(HOME).text
    assert "It needs the web." in operator.get(f"{HOME}findings/?show=accepted").text
    [finding] = read("sessions/sess_1")["findings"]
    assert (finding["acknowledged"], finding["accepted"]["until"]) == (False, in_days(7))
    assert [each["count"] for each in read("findings/groups?show=accepted")["data"]] == [2]
    answers = sorted(row[4][:13] for row in Document(made(project))["other_findings"])
    assert answers == ["No", "Risk accepted", "Risk accepted"]
    assert {row["risk_accepted_by"] for row in table(made(project, "csv"), "findings")} == {"", "user:operator"}


def test_it_silences_alerts_for_its_agent_alone(operator, api, alerts):
    accept(operator, rule="skills_with_open_network")
    client, now = api("ingest"), int(time.time())
    for name, count in (("billing", 0), ("coder", 1)):
        record = at(now, sandboxed("enabled", skills=[skill()], id=name, name=name, created_at=now), name)
        client.post("/api/v1/events", [record], content_type="application/json")
        assert len(alerts()) == count


@pytest.mark.parametrize("rule", ["unapproved_action", "secret_exposed"])
def test_some_cannot_be_accepted_even_by_a_row_in_the_table(project, operator, rule):
    record_action(project, "sess_1", Finding.raising(rule, "k", "critical", "It happened."), by="a test")
    assert "Accept the risk" not in operator.get(f"{HOME}findings/?rule={rule}").text
    assert "cannot be accepted in advance" in accept(operator, rule=rule)
    assert not project.accepted_risks.exists()
    ends = {"until": in_days(1), "ends_at": timezone.now() + timedelta(1)}
    project.accepted_risks.create(rule=rule, agent="billing", **ends)
    assert open_findings(project).filter(rule=rule).exists()


def test_a_wrong_acceptance_is_refused_with_its_cause(project, operator):
    for fields, cause in (
        ({"reason": " "}, "Give a reason"),
        ({"until": ""}, "Choose an end date"),
        ({"until": "1/2/27"}, "YYYY-MM-DD"),
        ({"until": in_days(-1)}, "Choose an end date from"),
        ({"until": "9999-12-31"}, "Choose an end date from"),
        ({"agent": "no\0body"}, "No session of this project"),
    ):
        assert cause in accept(operator, **fields)
    assert not project.accepted_risks.exists()


def test_it_logs_nothing_of_a_session_and_can_be_withdrawn_once_they_are_erased(project, operator):
    accept(operator, agent="coder")
    *_, act = read_entries(project.streams.get(name=Stream.ADMINISTRATION))
    assert set(act.record.body) == {"type", "risk", "rule", "agent", "reason", "until", "ends_at"}
    erase_log_and_tables(project.sessions.get(key="sess_3"), "Asked to.", by="a test")
    assert "Withdraw" in operator.get(f"{HOME}findings/?show=accepted").text


def test_a_secret_in_a_reason_is_masked_before_it_is_logged(project, operator):
    secret = "sk-proj-" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL" * 2
    accept(operator, reason=f"Marmalade needs {secret}")
    assert len(tables_holding("Marmalade needs")) > 1
    assert not tables_holding(secret)
