"""What a session's page shows of live capture, traces and the application's reports."""

import json
import re
from random import Random
from urllib.parse import quote

import pytest
from django.utils import timezone

from dashboard.demo.simulator.recording import Recording
from sessions.connectors.models import Connection
from tests.support.agents import AGENT, RESEARCH
from tests.support.captures import T0, at, command, hosted, session, store, subagent, turn, usage

PAGE = "/p/default/sessions/sess_1/"


def report(kind, **fields):
    return {"type": f"watchbill.{kind}", "event_id": kind, "session_id": "sess_1", **fields}


def refreshed(viewer, folds):
    return viewer.get(PAGE, headers={"HX-Request": "true", "X-Folds": quote(json.dumps(folds))})


@pytest.fixture
def connected(project):
    project.watches.create(session_id="sess_1", awaiting=["usage"])
    return Connection.objects.create(project=project, base_url="", sealed_key="")


def test_a_refresh_draws_the_readers_folds_and_unfolds_a_new_task(project, viewer):
    for n in range(3):
        store(project, session(), turn(f"t{n}", T0 + 100 * n), command(f"c{n}", f"echo {n}", turn_id=f"t{n}"))
    store(project, subagent(), turn("child", T0 + 101, subagent_id="subagent_1"), command("c", "pwd", turn_id="child"))
    page = refreshed(viewer, {"t0": {}, "t1": {"": [0, 200], "subagent_1": [0, 200]}}).text
    assert [line for line in ("echo 0", "echo 1", "pwd", "echo 2") if line in page] == ["echo 1", "pwd", "echo 2"]
    assert "<html" not in page


def test_a_refresh_keeps_the_rows_that_the_reader_asked_for(project, viewer):
    store(project, session(), turn(), *(command(f"c{n}") for n in range(650)))
    page = refreshed(viewer, {"turn_1": {"": [200, 600]}}).text
    assert re.findall(r"(\d+ \w+) rows not shown", page) == ["200 earlier", "50 later"]


@pytest.mark.parametrize("folds", [[], {"t": 1}, {"t": {"": [5, 1]}}, {"t": {"": ["a", "b"]}}, {"t": {"": [1]}}])
def test_folds_that_cannot_be_read_are_refused(folds, project, viewer):
    store(project, session(), turn())
    assert refreshed(viewer, folds).status_code == 400


def test_gaps_checks_fees_and_revisions_are_shown_as_text(project, viewer):
    store(
        project,
        session(environment=hosted()),
        at(T0 + 20, turn(usage=usage(111))),
        at(T0 + 30, turn(usage=usage(222))),
        report("gap", reason="<b>The spool was full.", dropped=7),
        report("check", name="<b>Ledger", passed=False, detail="<b>It is 5 short."),
        report("charge", name="<b>Maps", amount="0.25"),
    )
    page = viewer.get(PAGE).text
    shown = ["1 gap", "7 records dropped", "It is 5 short.", "Maps", "$0.25", "revised this count once", "111 in"]
    assert [words for words in [*shown, "4 GB container"] if words not in page] == []
    assert [words for words in ("<b>", "container/4g", "no price", "reported no check") if words in page] == []


def test_a_trace_gives_bars_models_and_a_subagents_task(project, viewer):
    recording = Recording(AGENT, {}, T0, Random(1))
    recording.play(RESEARCH)
    past = recording.session
    store(project, past.object, *past.turns, *past.subagents, *(at(T0, item, past.id) for item in past.items))
    address, checker = f"/p/default/sessions/{past.id}/timeline/", {"subagent": past.subagents[-1]["id"]}
    before = viewer.get(address, checker).text
    store(project, past.trace(past.turns[0]))
    after = viewer.get(address, checker).text
    assert ("Inferred from" in before, "<dd>gpt-6-luna</dd>" in before) == (True, False)
    assert ("Named by the trace" in after, "<dd>gpt-6-luna</dd>" in after) == (True, True)
    assert after.count('class="bar"') > before.count('class="bar"')


def test_what_is_awaited_and_a_refused_export_are_stated(project, viewer, connected):
    store(project, session(), turn())
    Connection.objects.update(traces_refused_at=timezone.now())
    page = viewer.get(PAGE).text
    assert "Awaiting token counts" in page
    assert "Have trace export enabled" in page
    assert 'id="missing"' not in page


def test_only_an_operator_is_offered_a_cancel_and_only_while_it_can_work(project, viewer, member, signed_in, connected):
    operator = signed_in(member("operator"))
    store(project, session(), turn(status="in_progress", seconds=None))
    assert "Cancel the turn" in operator.get(PAGE).text
    assert "Cancel the turn" not in viewer.get(PAGE).text
    project.watches.update(gone_at=timezone.now())
    assert "Cancel the turn" not in operator.get(PAGE).text
