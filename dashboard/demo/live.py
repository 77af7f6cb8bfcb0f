"""Keep a few agents at work on the simulated service, with the demo's project connected to it."""

import os
import secrets
import time
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from random import Random
from threading import Thread
from urllib.parse import urlsplit
from urllib.request import getproxies

import openai
from django.conf import settings

from approvals.core.voting import decide
from dashboard.demo.application import Application
from dashboard.demo.gateway_agent import work_through_gateway
from dashboard.demo.reviews import SIMULATOR
from dashboard.demo.simulator.server import Simulator
from dashboard.demo.simulator.service import API_KEY
from dashboard.demo.stories import Story, migration, refund, research
from dashboard.gateway.upstreams import add_upstream
from sessions.access.keys import create_key, revoke_key
from sessions.access.models import Project, Scope
from sessions.connectors.connections import connect, set_webhook_secret
from sessions.infrastructure.errors import Refused
from watchbill_client import Watchbill

KEY_NAME, UPSTREAM = "Demo agents", "simulated"
GATEWAY_PAUSE = 90
PAUSES = {refund: 15, migration: 60, research: 180}
"""Each kind of work, with the seconds between one session and the next."""


@contextmanager
def live_agents(project: Project, site: str) -> Iterator[None]:
    with Simulator() as simulator:
        simulator.behaviour.pace, simulator.behaviour.usage_delay = 0.4, 1
        secret = f"whsec_{b64encode(secrets.token_bytes(24)).decode()}"
        set_webhook_secret(connect(project, API_KEY, simulator.base_url, None, by=SIMULATOR), secret, by=SIMULATOR)
        simulator.send_webhooks_to(f"{site}/webhooks/{project.slug}/openai", secret)
        application = Application(_sdk(simulator), _watchbill(project, site))
        for make_story, pause in PAUSES.items():
            Thread(target=_work_forever, args=(simulator, application.work_on, make_story, pause), daemon=True).start()
        through_gateway = partial(work_through_gateway, _gateway(project, simulator, site))
        Thread(target=_work_forever, args=(simulator, through_gateway, refund, GATEWAY_PAUSE), daemon=True).start()
        Thread(target=_give_first_votes, args=(project,), daemon=True).start()
        yield


def _sdk(simulator: Simulator) -> openai.OpenAI:
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(api_key=API_KEY, base_url=simulator.base_url, http_client=direct, timeout=None)


def _gateway(project: Project, simulator: Simulator, site: str) -> openai.OpenAI:
    project.upstreams.filter(name=UPSTREAM).delete()  # The simulator has a new port at each start.
    add_upstream(project, UPSTREAM, simulator.base_url, API_KEY, by=SIMULATOR)
    key = create_key(project, KEY_NAME, [Scope.GATEWAY], by=SIMULATOR)
    return _sdk(simulator).with_options(api_key=key, base_url=f"{site}/gateway/{UPSTREAM}/v1", max_retries=5)


def _watchbill(project: Project, site: str) -> Watchbill:
    for earlier in project.keys.filter(name=KEY_NAME):
        revoke_key(earlier, by=SIMULATOR)
    # The client follows the environment's proxy, which could not reach this server.
    direct = getproxies().get("no"), urlsplit(site).hostname
    if getproxies() and direct[0] != "*":
        os.environ["no_proxy"] = ",".join(filter(None, direct))
    key = create_key(project, KEY_NAME, [Scope.ASK], by=SIMULATOR)
    return Watchbill(site, key, spool_dir=settings.WATCHBILL_HOME / "spool")


def _work_forever(
    simulator: Simulator, work: Callable[[Story], None], make_story: Callable[[Random], Story], pause: float
) -> None:
    while True:
        story = make_story(Random())
        simulator.scripts.update({script.request: script for script in story.scripts})
        # A visitor can delete the session, and the demo can be stopping.
        with suppress(openai.APIError):
            work(story)
        time.sleep(pause)


def _give_first_votes(project: Project) -> None:
    """A simulated colleague, so that one visitor can complete a quorum of two."""
    colleague = project.memberships.filter(user__username="platform-reviewer")
    while True:
        time.sleep(5)
        for request in project.approval_requests.filter(status="pending", approvals_needed=2, decisions=None):
            with suppress(Refused):
                decide(request, by=colleague.get(), approve=True, reason="The rehearsal looks right.")
