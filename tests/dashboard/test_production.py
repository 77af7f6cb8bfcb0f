"""Real processes on a PostgreSQL and a Redis of their own, whichever database the other tests use."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from itertools import count

import httpx2
import pytest
from websockets.sync.client import connect

from dashboard.simulator.script import Say, Script, UseMcp
from dashboard.simulator.service import API_KEY
from tests.approvals.support import APPROVE
from tests.support.agents import AGENT
from tests.support.captures import T0, at, command, lines, session, turn, usage
from tests.support.install import Install
from tests.support.programs import eventually, free_port, postgresql, redis

MERGE = Script(
    "Merge it", [UseMcp("github", "merge", {"pull": 7}, "Merged", needs_approval=True), Say("Done.", final=True)]
)


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    with postgresql() as database, redis() as broker:
        install = Install(tmp_path)
        install.database, install.broker = database, broker
        try:
            yield install
        finally:
            install.stop()


def in_production(install):
    install.env |= {"DATABASE_URL": install.database, "REDIS_URL": install.broker}
    second = copy(install)
    second.port = free_port()
    second.url = f"http://127.0.0.1:{second.port}"
    return second


def despite_outages(send):
    def attempt():
        with suppress(httpx2.TransportError):
            return reply if (reply := send()).status_code < 500 else None

    return eventually(attempt, seconds=90)


def test_two_of_each_take_a_session_from_capture_through_approval_to_a_report_though_one_of_each_is_killed(
    install, simulator
):
    second = in_production(install)
    install.add_user("reviewer", "reviewer")
    install.env["OPENAI_API_KEY"] = API_KEY
    install.run("connect", "--base-url", simulator.base_url)
    reader, reviewer = second.api("read"), second.api("review", "--user", "reviewer")
    doomed = [install.start("follow"), install.start("worker"), install.serve()]
    simulated = simulator.create(AGENT)
    eventually(lambda: simulator.subscribers, seconds=60)
    for name in ("follow", "worker", "beat"):
        install.start(name)
    second.serve()
    cookie = f"watchbill_session={install.signed_in('reviewer').cookies['watchbill_session']}"
    address = second.url.replace("http", "ws") + "/p/default/live/"
    with connect(address, origin=second.url, additional_headers={"Cookie": cookie}, proxy=None) as socket:
        assert [] in iter(lambda: json.loads(socket.recv(60)), None)  # Sent only after 20 s in which nothing happened.
        simulator.start_turn(simulated, MERGE)
        assert any("approvals" in topics for topics in iter(lambda: json.loads(socket.recv(60)), None))
    for process in doomed:
        process.kill()
    [request] = reader.get("/approvals").json()["data"]
    assert reviewer.post(f"/approvals/{request['id']}/decisions", json=APPROVE).status_code == 200
    eventually(lambda: reader.get(f"/sessions/{simulated.id}").json()["cost"]["complete"], seconds=90)
    assert (len(simulator.service.inputs), len(reader.get(f"/sessions/{simulated.id}").json()["capture"]["gaps"])) == (
        1,
        1,
    )

    report = f"/reports/{reader.post('/reports', json={'format': 'bundle'}).json()['id']}"
    eventually(lambda: reader.get(report).json()["status"] == "done", seconds=90)
    (install.folder / "bundle.zip").write_bytes(reader.get(f"{report}/download").content)
    install.run("verify", "bundle.zip", "--public-key", install.run("checkpoint", "--public-key").stdout.strip())
    install.run("verify")


def test_twenty_writers_lose_nothing_acknowledged_while_the_server_postgresql_and_redis_restart(install):
    in_production(install)
    writer, server, acknowledged, numbers, calm = install.api("ingest,read"), install.serve(), [], count(), False

    def write():
        while not calm:
            name = f"cmd_{next(numbers)}"
            despite_outages(lambda: writer.post("/events", content=lines(at(T0, command(name))))).raise_for_status()  # noqa: B023
            acknowledged.append(name)
            time.sleep(0.2)

    with ThreadPoolExecutor(20) as pool:
        writing = [pool.submit(write) for _ in range(20)]
        try:
            for fault in (
                install.database.restart,
                install.broker.restart,
                lambda: (server.kill(), server.wait(), install.serve()),
                bool,
            ):
                enough = len(acknowledged) + 25
                eventually(lambda enough=enough: len(acknowledged) > enough, seconds=120)
                fault()
        finally:
            calm = True
        [each.result() for each in writing]
    assert despite_outages(lambda: writer.get("/sessions/sess_1")).json()["item_count"] == len(acknowledged)
    install.run("verify")


def test_a_move_from_sqlite_keeps_sessions_search_keys_and_checkpoints(install):
    (install.folder / "capture.jsonl").write_bytes(
        lines(session(), turn(usage=usage(1000)), command("c", output="zanzibar"))
    )
    install.run("ingest", "capture.jsonl")
    client = install.api("ingest,read")
    (install.folder / "earlier").write_text(install.run("checkpoint").stdout)
    install.env["DATABASE_URL"] = install.database
    install.run("move")
    install.serve()
    assert client.post("/events", content=lines(session(), turn("turn_2", usage=usage(1000)))).json()["stored"] == 1
    assert [each["cost"]["total"] for each in client.get("/sessions?q=zanzibar").json()["data"]] == ["0.02"]
    install.run("checkpoint")
    install.run("verify", "--checkpoint", "earlier")
    assert "no " in install.run("move", check=False).stderr
