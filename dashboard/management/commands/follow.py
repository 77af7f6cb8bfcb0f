import asyncio
import signal
from contextlib import suppress
from typing import Any

from dashboard.config.server import allow_many_connections
from dashboard.management.base import WatchbillCommand, require_redis
from sessions.connectors.follower import follow
from sessions.infrastructure import live


class Command(WatchbillCommand):
    help = "Capture the sessions of every connected project. Start as many as you need: they share the sessions."

    def handle(self, **_: Any) -> None:
        require_redis()
        allow_many_connections()
        with suppress(asyncio.CancelledError, KeyboardInterrupt):
            asyncio.run(_follow_until_stopped())


async def _follow_until_stopped() -> None:
    live.server_loop = asyncio.get_running_loop()
    following = asyncio.create_task(follow())
    live.server_loop.add_signal_handler(signal.SIGTERM, following.cancel)
    await following
