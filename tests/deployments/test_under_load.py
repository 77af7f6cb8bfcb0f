"""A real server whose database is stalled, or busy with an import."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Event

import httpx2
import pytest

from sessions.domain.limits import MIB
from sessions.ingest.batching import BATCH_SESSIONS
from tests.approvals.support import APPROVE
from tests.support.captures import T0, at, command, lines
from tests.support.programs import eventually
from watchbill_client import Watchbill

pytestmark = pytest.mark.slow

UPLOADERS, UPLOAD_MIB = 50, 4
IMPORTED_SESSIONS = 3000


def peak_mib(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the server's peak memory from /proc.")
def test_a_stall_and_then_a_kill_lose_nothing_acknowledged_and_memory_stays_bounded(install, tmp_path, caplog):
    writer, server = install.api("ingest,read"), install.serve()
    numbers, acknowledged, refusals, killed = count(), [], [], Event()
    padding = b" " * (UPLOAD_MIB * MIB)

    def upload(padding=b""):
        name = f"cmd_{next(numbers)}"
        with suppress(httpx2.TransportError):
            reply = writer.post("/events", content=lines(at(T0, command(name))) + padding)
            if reply.status_code == 200:
                acknowledged.append(name)
            else:
                refusals.append((reply.status_code, reply.headers.get("Retry-After")))

    def keep_uploading(padding=b""):
        while not killed.is_set():
            upload(padding)

    upload(padding)
    before = peak_mib(server)
    with (
        ThreadPoolExecutor(UPLOADERS + 10) as pool,
        Watchbill(install.url, install.add_key("ingest"), spool_dir=tmp_path / "spool") as wb,
    ):
        try:
            uploading = [pool.submit(keep_uploading) for _ in range(10)]
            eventually(lambda: len(acknowledged) > 20)
            with install.stalled():
                uploading += [pool.submit(keep_uploading, padding) for _ in range(UPLOADERS)]
                eventually(lambda: len(refusals) >= UPLOADERS // 2, seconds=60)
                wb.check("sent_in_the_stall", name="Large", passed=True, detail="." * MIB)
                eventually(lambda: "answered 503" in caplog.text, seconds=60)
                grown = peak_mib(server) - before
                server.kill()
                server.wait()
        finally:
            killed.set()
        [each.result() for each in uploading]
        install.serve()
        eventually(wb.flush)

    assert grown < UPLOADERS * UPLOAD_MIB / 2
    assert set(refusals) == {(503, "5")}
    stored = writer.get("/sessions/sess_1/items?limit=1000").json()["data"]
    assert set(acknowledged) <= {item["id"] for item in stored}
    assert writer.get("/sessions/sent_in_the_stall").status_code == 200
    install.run("verify")


@pytest.mark.parametrize("importer", ["another process", "the embedded worker"])
def test_a_decision_lands_in_the_middle_of_a_large_import(install, importer):
    """tests/dashboard/test_write_queue.py shows how few batches it waits for."""
    install.add_user("rita", "reviewer,operator")
    asker, reviewer = install.api("ask"), install.api("review", "--user", "rita")
    install.serve()
    question = {"session_id": "asking", "call_id": "call_1", "tool": "pay", "arguments": {}}
    request = asker.post("/approvals", json=question).json()["id"]
    capture = lines(*(at(T0, command(f"cmd_{n}"), f"sess_{s}") for s in range(IMPORTED_SESSIONS) for n in range(20)))
    if importer == "another process":
        (install.folder / "large.jsonl").write_bytes(capture)
        install.start("ingest", "large.jsonl")
    else:
        install.signed_in("rita").post("/p/default/import/", files={"captures": ("large.jsonl", capture)})

    def batches():
        return install.sql("SELECT count(*) FROM agent_sessions_session") // BATCH_SESSIONS

    eventually(batches, seconds=120)
    assert reviewer.post(f"/approvals/{request}/decisions", json=APPROVE).json()["status"] == "approved"
    assert batches() < IMPORTED_SESSIONS // BATCH_SESSIONS
