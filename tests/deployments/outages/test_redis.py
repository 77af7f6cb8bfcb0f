import pytest
from redis import Redis
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.approvals.support import APPROVE
from tests.deployments.outages.support import QUESTION, capture, health, sign_in, suspended
from tests.support.programs import eventually, redis
from tests.support.receiver import receiver

pytestmark = [pytest.mark.own_database, pytest.mark.slow]


@pytest.fixture
def broker(install):
    with redis() as address:
        install.env["REDIS_URL"] = str(address)
        yield address


def test_writes_and_sign_ins_go_on_while_redis_is_stalled_and_the_alert_follows(install, broker):
    install.add_user("rita", "admin,reviewer")
    asker, reviewer = install.api("ask,read"), install.api("review", "--user", "rita")
    install.start("worker")
    install.serve()
    (install.folder / "capture.jsonl").write_bytes(capture("cmd_1"))
    with receiver() as chat:
        destination = {"name": "Chat", "url": f"json://{chat.address}/"}
        assert install.signed_in("rita").post("/p/default/settings/alerts/", data=destination).status_code == 302
        with suspended(Redis.from_url(broker).info()["process_id"]):
            approval = asker.post("/approvals", json=QUESTION).json()["id"]
            assert reviewer.post(f"/approvals/{approval}/decisions", json=APPROVE).json()["status"] == "approved"
            assert sign_in(install, "rita").status_code == 302
            install.run("ingest", "capture.jsonl")
            assert "Redis" in health(install).raise_for_status().json()["warnings"][0]
            assert not chat.received
        install.start("beat")
        eventually(lambda: any("pay" in each["title"] for each in chat.received), seconds=60)
    assert asker.get("/sessions/sess_1").json()["item_count"] == 1
    eventually(lambda: health(install).json() == {"status": "ok"})


def test_with_redis_down_people_sign_in_and_failed_attempts_still_count(install, broker):
    install.add_user("rita", "viewer")
    server = install.serve()
    for _ in range(3):
        sign_in(install, "nobody", "wrong")
    broker.stop()
    assert ["Too many" in sign_in(install, "nobody", "wrong").text for _ in range(3)] == [False, False, True]
    cookie = f"watchbill_session={sign_in(install, 'rita').cookies['watchbill_session']}"

    def open_socket():
        address = install.url.replace("http", "ws") + "/p/default/live/"
        with connect(address, origin=install.url, additional_headers={"Cookie": cookie}, proxy=None):
            pass

    with pytest.raises(InvalidStatus, match="403"):
        open_socket()
    assert "ERROR" not in server.log.read_text()
    broker.restart()
    open_socket()
    assert "Too many" in sign_in(install, "nobody", "wrong").text
