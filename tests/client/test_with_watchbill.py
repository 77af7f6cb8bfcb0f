"""The real SDK, the simulated service and a real Watchbill process."""

import asyncio
from decimal import Decimal

import pytest

from tests.client.support import run, run_async


@pytest.fixture(scope="module")
def read(server):
    with server.api("read") as api:
        yield lambda path: api.get(f"/sessions/{path}", headers={"Connection": "close"}).raise_for_status().json()


@pytest.fixture
def wb(server, connect):
    return connect(server.url, server.key)


def assert_whole(read, session):
    shown, usage = read(session.id), session.usage[session.turns[0]["id"]]
    assert (shown["verdict"], shown["cost"]["complete"], shown["capture"]["gaps"]) == ("completed", True, [])
    assert shown["usage"] == usage._asdict()
    ash, birch = sorted(shown["subagents"], key=lambda subagent: subagent["name"])
    assert (ash["parent_id"], birch["parent_id"]) == (None, ash["id"])
    items = read(f"{session.id}/items")["data"]
    for turn in session.turns:
        shown_ids, saved_ids = (
            [i["id"] for i in each if i["turn_id"] == turn["id"]] for each in (items, session.items)
        )
        assert shown_ids == saved_ids


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_session_deleted_right_after_use_is_whole(simulator, sdk, async_sdk, server, connect, read, mode):
    simulator.behaviour.usage_delay, wb = 0.15, connect(server.url, server.key, settle_time=0.4)

    async def use_async():
        async with wb.capture(async_sdk()) as client:
            session = simulator.service.sessions[await run_async(client)]
            await client.beta.agents.sessions.delete(session.id)
        assert await wb.aflush()
        return session

    if mode == "sync":
        session = simulator.service.sessions[run(wb.capture(sdk))]
        sdk.beta.agents.sessions.delete(session.id)
        assert wb.flush()
    else:
        session = asyncio.run(use_async())
    assert not simulator.service.sessions
    assert_whole(read, session)


def test_a_failed_check_fails_the_latest_task(sdk, wb, read):
    id = run(wb.capture(sdk), "Go")
    wb.check(id, passed=False, name="Tests pass", detail="2 of 9 failed.")
    assert wb.flush()
    assert [task["verdict"] for task in read(id)["tasks"]] == ["failed"]


def test_a_charge_adds_to_the_cost_of_tools(simulator, sdk, wb, read):
    id = run(wb.capture(sdk), "Go")
    wb.charge(id, name="Credit check", amount="0.25")
    wb.charge(id, name="Text message", amount=Decimal("1E-7"), task_id=simulator.service.sessions[id].turns[0]["id"])
    assert wb.flush()
    assert Decimal(read(id)["cost"]["tools"]) == Decimal("0.2500001")


def test_a_refused_record_is_logged_and_not_sent_again(wb, caplog, tmp_path):
    wb.check("not a session id", passed=True, name="Tests pass")
    assert wb.flush()
    assert "A session id has at most" in caplog.text
    assert not list(tmp_path.glob("spool/*/*"))


def test_after_an_outage_spooled_sessions_are_whole_and_dropped_ones_show_a_gap(simulator, sdk, server, connect, read):
    server.stop()
    try:
        with connect(server.url, server.key) as wb:
            kept = run(wb.capture(sdk))
        with connect(server.url, server.key, spool_bytes=0) as wb:
            lost = run(wb.capture(sdk))
    finally:
        server.serve()
    assert connect(server.url, server.key).flush()
    assert_whole(read, simulator.service.sessions[kept])
    gaps = read(lost)["capture"]["gaps"]
    assert gaps
    assert all("spool was full" in gap["reason"] and gap["dropped"] for gap in gaps)
