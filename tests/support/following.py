import asyncio
import threading
from contextlib import suppress

import pytest

from dashboard.demo.simulator.service import API_KEY
from sessions.connectors.connections import connect
from sessions.connectors.follower import follow
from sessions.connectors.pace import Pace

QUICK = Pace(
    tick=0.05,
    lease=2,
    discovery=0.1,
    scan=0.1,
    poll=0.1,
    check=0.5,
    linger=1.5,
    first_reread=0.1,
    settle=1,
    after_error=0.2,
)


class Follower:
    """A real follower on a thread of its own, with its waits cut short."""

    def __init__(self, pace):
        self.loop = asyncio.new_event_loop()
        self.task = self.loop.create_task(follow(pace))
        self.thread = threading.Thread(target=self._run)
        self.thread.start()

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self.loop), suppress(asyncio.CancelledError):
            self.loop.run_until_complete(self.task)

    def stop(self):
        if self.thread.is_alive():
            self.loop.call_soon_threadsafe(self.task.cancel)
            self.thread.join()


@pytest.fixture(name="connection")
def connection_to_openai(transactional_db, project, simulator):
    return connect(project, API_KEY, simulator.base_url, None, by="a test")


@pytest.fixture
def start_follower(transactional_db, simulator):
    followers = []

    def start(pace=QUICK):
        followers.append(Follower(pace))
        return followers[-1]

    yield start
    for follower in followers:
        follower.stop()
