"""An application's process is killed, and another resumes its session."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from dashboard.demo.simulator.service import API_KEY
from tests.client.gating.support import Application
from tests.support.programs import eventually


@pytest.fixture
def ledger(tmp_path):
    (path := tmp_path / "runs").touch()
    return path


@pytest.fixture
def launch(server, simulator, scene, ledger):
    settings = {"WATCHBILL_URL": server.url, "WATCHBILL_KEY": server.key}
    settings |= {"OPENAI_BASE_URL": simulator.base_url, "OPENAI_API_KEY": API_KEY}
    processes = []

    def start(hang_at):
        command = [sys.executable, Path(__file__).with_name("mortal_application.py"), scene.id, ledger, hang_at]
        processes.append(subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE, text=True))
        eventually(scene.requests, seconds=90)
        return processes[-1]

    yield start
    for process in processes:
        kill(process)


def kill(process):
    with process:
        process.kill()


def test_killed_during_the_wait_the_call_runs_once_after_the_restart(launch, wb, sdk, scene, reviewer, refund, ran):
    kill(launch("nowhere"))
    turn = Application(wb, sdk, scene).resume(refund=refund)
    reviewer.approve(*scene.asked())
    assert turn.result(30).output_text == "All done."
    assert ran == [{"amount": 5}]
    assert [request["status"] for request in scene.requests()] == ["succeeded"]


def test_killed_after_the_claim_the_call_is_never_run_again(launch, server, connect, sdk, scene, reviewer, ledger, ran):
    process = launch("running")
    [request] = scene.asked()
    reviewer.approve(request)
    assert process.stdout.readline() == "running\n"
    kill(process)
    wb = connect(server.url, server.key, result_wait=0.2)
    Application(wb, sdk, scene).resume(refund=wb.gated(ran.append)).result(30)
    assert (ledger.read_text().split(), ran) == ([request["id"]], [])
    [result] = scene.results()
    assert not result["success"]
    assert "outcome is unknown" in result["error"]


def test_killed_before_answering_the_stored_result_is_sent_on(launch, wb, sdk, scene, reviewer, refund, ran):
    process = launch("answering")
    reviewer.approve(*scene.asked())
    assert process.stdout.readline() == "answering\n"
    kill(process)
    Application(wb, sdk, scene).resume(refund=refund).result(30)
    assert ran == []
    assert [(each["success"], each["output"]) for each in scene.results()] == [(True, "Refunded by the first process.")]
