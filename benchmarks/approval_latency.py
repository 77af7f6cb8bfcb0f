"""The time from a click on Approve to an agent, run by the demo's application on the `openai` SDK, going on.

It runs a real `watchbill serve` and Chromium. Run it from the repository's root: python -m benchmarks.approval_latency
"""

import argparse
import os
import platform
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Thread

import openai
from playwright.sync_api import Page, sync_playwright

from dashboard.demo.application import Application
from dashboard.demo.stories import Story, refund
from dashboard.simulator.server import Simulator
from dashboard.simulator.service import API_KEY
from tests.support.install import PASSWORD, Install
from tests.support.programs import eventually

TARGET_MS = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--approvals", type=int, default=20)
    options = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("This benchmark needs chromium on PATH.")

    with Simulator() as simulator, _serving(simulator) as install, sync_playwright() as playwright:
        simulator.behaviour.pace = 0.002
        direct = openai.DefaultHttpxClient(trust_env=False)
        sdk = openai.OpenAI(api_key=API_KEY, base_url=simulator.base_url, http_client=direct)
        application, random = Application(sdk, install.api("ask")), Random(0)
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page()
        _open(page, f"{install.url}/p/default/approvals/")
        delays = [_measure(page, simulator, application, refund(random), random) for _ in range(options.approvals)]

    print(f"Click on Approve to the agent going on: {len(delays)} refunds")
    print(f"median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms")
    print(f"The target, every one within {TARGET_MS} ms, is {'met' if max(delays) <= TARGET_MS else 'missed'}.")
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


@contextmanager
def _serving(simulator: Simulator) -> Iterator[Install]:
    with TemporaryDirectory(prefix="watchbill-bench-") as folder:
        install = Install(Path(folder))
        try:
            install.add_user("reviewer", "reviewer", "--group", "finance")
            install.run("policy", "load", files("dashboard.demo") / "policy.yaml")
            install.env["OPENAI_API_KEY"] = API_KEY
            install.run("connect", "--base-url", simulator.base_url)
            install.serve()
            yield install
        finally:
            install.stop()


def _open(page: Page, address: str) -> None:
    page.goto(address)
    page.get_by_label("Username").fill("reviewer")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_selector("body[data-connected]")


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
