"""The time from a click on Approve to an agent, run by the demo's application on the `openai` SDK, going on.

It runs a real `watchbill serve` and Chromium. Run it from the repository's root: python -m benchmarks.approval_latency
"""

import argparse
import statistics
import time
from importlib.resources import files
from random import Random
from threading import Thread

import openai
from playwright.sync_api import Page

from benchmarks.harness import installed, print_machine, serve_following, signed_in_page
from dashboard.demo.application import Application
from dashboard.demo.simulator.server import Simulator
from dashboard.demo.simulator.service import API_KEY
from dashboard.demo.stories import Story, refund
from tests.support.programs import eventually
from watchbill_client import Watchbill

TARGET_MS = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--approvals", type=int, default=20)
    options = parser.parse_args()

    with Simulator() as simulator, installed() as install:
        install.add_user("reviewer", "reviewer", "--group", "finance")
        install.run("policy", "load", files("dashboard.demo") / "policy.yaml")
        serve_following(install, simulator)
        simulator.behaviour.pace = 0.002
        direct = openai.DefaultHttpxClient(trust_env=False)
        sdk = openai.OpenAI(api_key=API_KEY, base_url=simulator.base_url, http_client=direct)
        watchbill = Watchbill(install.url, install.add_key("ask"), spool_dir=install.folder / "spool")
        application, random = Application(sdk, watchbill), Random(0)
        with signed_in_page(f"{install.url}/p/default/approvals/", "reviewer") as page:
            delays = [_measure(page, simulator, application, refund(random), random) for _ in range(options.approvals)]

    print(f"Click on Approve to the agent going on: {len(delays)} refunds")
    print(f"median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms")
    print(f"The target, every one within {TARGET_MS} ms, is {'met' if max(delays) <= TARGET_MS else 'missed'}.")
    print_machine()


def _measure(page: Page, simulator: Simulator, application: Application, story: Story, random: Random) -> float:
    """The agent has gone on once the service emits the refund's result."""
    simulator.scripts.update({script.request: script for script in story.scripts})
    agent = Thread(target=application.work_on, args=(story,), daemon=True)
    agent.start()
    button = page.get_by_role("button", name="Approve")
    button.wait_for()
    time.sleep(0.5 + random.random())  # So that the click falls at any point of the server's polling.

    session, went_on = list(simulator.service.sessions.values())[-1], []
    session.listeners.append(lambda event: event.get("item", {}).get("output") and went_on.append(time.perf_counter()))
    with page.expect_navigation():
        button.hover()
        clicked = time.perf_counter()
        page.mouse.down()
        page.mouse.up()
    eventually(lambda: went_on)
    agent.join()
    assert all(result["success"] for result in session.results.values())
    return (went_on[0] - clicked) * 1000


if __name__ == "__main__":
    main()
