"""Live capture through real processes, as it is installed."""

from functools import partial

import pytest

from dashboard.demo.simulator.service import API_KEY
from tests.support.agents import AGENT, HELLO, RESEARCH, tree_and_cost
from tests.support.install import Install
from tests.support.programs import eventually, redis

pytestmark = pytest.mark.slow


def connect(install, simulator, key=API_KEY, **environment):
    simulator.behaviour.keys.add(key)
    install.env |= {"OPENAI_API_KEY": key, **environment}
    install.run("connect", "--base-url", simulator.base_url)
    del install.env["OPENAI_API_KEY"]


@pytest.fixture
def undisturbed(tmp_path):
    (tmp_path / "undisturbed").mkdir()
    install = Install(tmp_path / "undisturbed")
    yield install
    install.stop()


def test_three_cuts_and_a_restart_end_with_the_same_tree_and_cost(install, undisturbed, simulator):
    connect(install, simulator, "sk-disturbed")
    connect(undisturbed, simulator)
    readers, server = [install.api("read"), undisturbed.api("read")], install.serve()
    undisturbed.serve()
    simulator.behaviour.pace = 0.25
    simulated = simulator.create(AGENT)
    eventually(lambda: len(simulator.subscribers) == 2)
    simulator.start_turn(simulated, RESEARCH)

    def reopened():
        return any(each.key == "sk-disturbed" for each in simulator.subscribers)

    for steps_so_far in (2, 3, 5):
        eventually(lambda: len(simulated.items) >= steps_so_far and reopened())  # noqa: B023
        simulator.drop_streams("sk-disturbed")
        eventually(lambda: not reopened())
    eventually(reopened)
    eventually(lambda: len(readers[0].get(f"/sessions/{simulated.id}").json()["capture"]["gaps"]) == 3)
    assert simulated.object["status"] == "in_progress"
    server.kill()
    server.wait()
    install.serve()

    def captured(reader):
        session = reader.get(f"/sessions/{simulated.id}").json()
        items = reader.get(f"/sessions/{simulated.id}/items").json()["data"]
        return session["capture"], tree_and_cost(session, items)

    def settled(reader):
        capture, tree = captured(reader)
        # The trace can arrive while a turn still has its first, too low count.
        revised = all(turn["usage"] == simulated.usage[turn["id"]]._asdict() for turn in tree["turns"])
        return tree["cost"]["complete"] and capture["awaiting"] == ["usage_revisions"] and revised

    eventually(lambda: simulated.object["status"] == "idle", seconds=60)
    for reader in readers:
        eventually(partial(settled, reader), seconds=60)
    (disturbed_capture, disturbed_tree), (clean_capture, clean_tree) = map(captured, readers)
    assert disturbed_tree == clean_tree
    assert clean_tree["usage"] == simulated.usage[simulated.turns[0]["id"]]._asdict()
    assert (len(disturbed_capture["gaps"]), clean_capture["gaps"]) == (4, [])
    install.run("verify")
    assert "sk-disturbed" not in "".join(process.log.read_text() for process in install.processes)


def test_with_redis_a_separate_follower_captures_what_a_webhook_announces(install, simulator):
    secret = "whsec_c2ltdWxhdGVkIHNlY3JldA=="
    with redis() as url:
        install.env["REDIS_URL"] = url
        connect(install, simulator, OPENAI_WEBHOOK_SECRET=secret)
        reader = install.api("read")
        install.serve()
        simulator.send_webhooks_to(f"{install.url}/webhooks/default/openai", secret)
        follower, simulated = install.start("follow"), simulator.create(AGENT)
        simulator.start_turn(simulated, HELLO)
        eventually(lambda: reader.get(f"/sessions/{simulated.id}").json().get("usage"), seconds=60)
        follower.terminate()
        assert follower.wait() == 0


def test_connect_names_what_is_missing_or_wrong(install, simulator):
    assert "Set OPENAI_API_KEY" in install.run("connect", check=False).stderr
    install.env["OPENAI_API_KEY"] = "sk-mistyped"
    refused = install.run("connect", "--base-url", simulator.base_url, check=False)
    assert (refused.returncode, "OpenAI answered 401" in refused.stderr) == (1, True)
