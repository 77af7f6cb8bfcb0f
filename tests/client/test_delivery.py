import os
import stat
import subprocess
import sys
import threading
from decimal import Decimal

import pytest

from dashboard.demo.simulator.service import API_KEY
from tests.client.support import run
from tests.support.programs import eventually
from watchbill_client import Watchbill, _outbox


def post(wb, *names, detail=None):
    for name in names:
        wb.check("sess_1", passed=True, name=str(name), detail=detail)


def spooled(tmp_path):
    return list((tmp_path / "spool").glob("*/*"))


def dropped(inbox):
    return sum(gap["dropped"] for gap in inbox.records("watchbill.gap"))


@pytest.mark.parametrize("status", [200, 302, 401, 403, 404, 429, 500, 503])
def test_records_wait_on_disk_until_watchbill_takes_them(wb, inbox, tmp_path, caplog, status):
    inbox.fail(status)
    post(wb, "a", "b")
    assert not wb.flush()
    assert spooled(tmp_path)
    assert str(status) in caplog.text
    inbox.recover()
    post(wb, "c")
    assert wb.flush()
    assert (inbox.names(), spooled(tmp_path)) == (["a", "b", "c"], [])


def test_the_spool_is_sent_without_being_asked(wb, inbox):
    inbox.fail(503)
    post(wb, "a")
    eventually(lambda: inbox.attempts)
    inbox.recover()
    assert eventually(inbox.names) == ["a"]


@pytest.mark.parametrize("until", ["600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_retry_after_holds_even_against_a_flush(wb, inbox, until):
    inbox.fail(429, retry_after=until)
    post(wb, "a")
    assert not wb.flush()
    inbox.recover()
    assert not wb.flush()
    assert inbox.attempts == 1


def test_the_spool_is_private_to_the_user_and_to_the_key(connect, inbox, tmp_path):
    inbox.fail(503)
    with connect() as wb:
        post(wb, "a")
    (file,) = spooled(tmp_path)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    inbox.recover()
    assert connect(key="wb_another_project").flush()
    assert not inbox.bodies


def test_a_full_spool_drops_records_and_a_later_process_reports_how_many(connect, inbox, tmp_path):
    inbox.fail(503)
    with connect(spool_bytes=8192) as wb:
        for name in range(5):
            post(wb, name)
            wb.flush()
    inbox.recover()
    assert connect().flush()
    assert (inbox.names(), dropped(inbox)) == (["0", "1"], 3)


def test_without_a_usable_spool_records_wait_in_memory_and_the_excess_is_a_gap(connect, inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(_outbox, "MEMORY_BYTES", 5000)
    (tmp_path / "file").touch()
    inbox.fail(503)
    wb = connect(spool_dir=tmp_path / "file")
    post(wb, *range(100))
    assert not wb.flush()
    inbox.recover()
    assert wb.flush()
    assert 0 < dropped(inbox) == 100 - len(inbox.names()) < 100


def test_a_server_that_hangs_holds_up_neither_the_agent_nor_closing(sdk, wb, inbox, tmp_path):
    released = threading.Event()
    inbox.answer = lambda body: released.wait() and (503, {}, {})
    post(wb, "in flight")
    eventually(lambda: inbox.attempts)
    run(wb.capture(sdk), "Go")
    assert not wb.close(0.2)
    kept = b"".join(file.read_bytes() for file in spooled(tmp_path))
    released.set()
    assert b"in flight" in kept
    assert b"agent.session.idle" in kept


def test_a_batch_that_is_too_large_is_split_and_only_the_large_record_is_lost(wb, inbox):
    inbox.answer = lambda body: (413, {}, {}) if len(body) > 2000 else None
    post(wb, "a")
    post(wb, "large", detail="x" * 3000)
    post(wb, "b")
    wb.flush()
    assert (inbox.names(), dropped(inbox)) == (["a", "b"], 1)


def test_a_batch_that_breaks_the_server_does_not_hold_up_the_rest(wb, inbox):
    inbox.answer = lambda body: (500, {}, {}) if b"poison" in body else None
    for name in ("poison", "a"):
        post(wb, name)
        wb.flush()
    assert eventually(lambda: wb.flush() or inbox.names()) == ["a"]


def test_one_line_captures_a_script_that_forks_and_just_ends(simulator, inbox, tmp_path):
    script = """
import os, sys, openai, watchbill_client
client = watchbill_client.capture(openai.OpenAI())
list(client.beta.agents.sessions.create(environment={"type": "none"}, input="Go", stream=True))
wb = watchbill_client.Watchbill()
wb.check("sess_1", passed=True, name="parent")
if os.fork():
    os.wait()
else:
    wb.check("sess_1", passed=True, name="child")
"""
    env = {"WATCHBILL_URL": inbox.url, "WATCHBILL_KEY": "wb_test", "HOME": tmp_path, "XDG_STATE_HOME": tmp_path}
    env |= {"OPENAI_BASE_URL": simulator.base_url, "OPENAI_API_KEY": API_KEY}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(inbox.names()) == ["child", "parent"]
    assert inbox.usage()


@pytest.mark.parametrize(
    ("url", "key", "named"), [(None, "k", "URL"), ("host", "k", "URL"), ("http://127.0.0.1:9", "", "KEY")]
)
def test_a_missing_setting_is_named(monkeypatch, url, key, named):
    monkeypatch.delenv("WATCHBILL_KEY", raising=False)
    with pytest.raises(ValueError, match=f"WATCHBILL_{named}"):
        Watchbill(url, key)


@pytest.mark.parametrize("amount", [0.1, "a lot", "-1", Decimal("NaN")])
def test_an_amount_must_be_an_exact_number_of_dollars(wb, amount):
    with pytest.raises((TypeError, ValueError), match="`amount` must"):
        wb.charge("sess_1", name="Lookup", amount=amount)
