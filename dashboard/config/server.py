"""Running the site under uvicorn."""

import asyncio
import os
import socket
import sys
from collections import deque
from contextlib import suppress

import uvicorn
from django.conf import settings
from django.core.management import CommandError
from django.urls import reverse

from approvals.slack import listening
from dashboard.config.collector import lasting_objects
from dashboard.config.embedded import start_background_work
from dashboard.config.pooled_sqlite.base import DatabaseWrapper
from dashboard.config.restore_files import last_restore
from sessions.connectors.follower import follow
from sessions.infrastructure import live

TICK_SECONDS = 0.5


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port} ({error}). Choose another with --port.") from error
    if host not in settings.ALLOWED_HOSTS and not settings.WATCHBILL_URL:
        # Opened to a network with no public address given: people will come by names that we cannot know.
        settings.ALLOWED_HOSTS.append("*")
    return listener


def public_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return settings.WATCHBILL_URL or f"http://{host}:{port}"


def allow_many_connections() -> None:
    """Each followed session is an open socket, and the usual limit is 1,024 or fewer."""
    with suppress(ImportError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else min(hard, 10_240)), hard))


def run_server(listener: socket.socket, greeting: str) -> None:
    settings.WATCHBILL_SERVED_AT = public_url(listener)
    allow_many_connections()
    DatabaseWrapper.idle = deque()
    # Access logs stay off because one-time links carry their secret in the path.
    config = uvicorn.Config(
        "dashboard.asgi:application", lifespan="off", log_config=None, access_log=False, timeout_graceful_shutdown=3
    )
    with suppress(KeyboardInterrupt):
        with lasting_objects():
            config.load()
            reverse("home")  # It loads every page, which the first request would otherwise wait for.
        (server := _Server(config, greeting)).run([listener])
        if _last_restore() != server.restored:
            listener.close()
            print("A backup was restored. Starting again.", flush=True)
            os.execv(sys.executable, sys.orig_argv)


def _last_restore() -> str:
    return last_restore(settings.WATCHBILL_HOME)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, greeting: str) -> None:
        super().__init__(config)
        self.greeting, self.restored = greeting, _last_restore()
        self.background: list[asyncio.Task[None]] = []

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        live.server_loop = asyncio.get_running_loop()
        if not settings.REDIS_URL:
            await asyncio.to_thread(start_background_work)
        # The gateway's sessions need a follower, and the gateway needs nothing else started.
        self.background.append(asyncio.create_task(follow(only_upstreams=bool(settings.REDIS_URL))))
        self.background.append(asyncio.create_task(listening.listen()))
        await super().startup(sockets)
        print(self.greeting, flush=True)

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second. Its first tick of ten sets the Date header."""
        while not await self.on_tick(0) and _last_restore() == self.restored:
            await asyncio.sleep(TICK_SECONDS)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for task in self.background:
            task.cancel()
        if self.background:
            await asyncio.wait(self.background, timeout=5)
        await super().shutdown(sockets)
