"""The socket on which an open page hears that something in its project changed."""

import asyncio
from contextlib import suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from channels.auth import get_user
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer, AsyncWebsocketConsumer
from django.conf import settings

from dashboard.config.outages import TRY_AGAIN_LATER, ends_sockets
from sessions.access.people import active_membership
from sessions.access.second_factor import lacks_second_factor
from sessions.infrastructure.live import group_name

# Topics are gathered for this long, so that a busy project sends a page a few messages a second and no more.
GATHER_SECONDS = 0.05
RECHECK_SECONDS = 10
# A page takes a longer silence than this for a dead socket (static/js/live.js).
QUIET_SECONDS = 20


class ProjectSocket(AsyncJsonWebsocketConsumer):
    project_id: int | None = None
    sender: asyncio.Task[None] | None = None

    async def __call__(self, *connection: Any) -> None:
        try:
            await super().__call__(*connection)
        finally:
            if self.sender:  # If Redis fails, `disconnect` is never called.
                self.sender.cancel()

    async def connect(self) -> None:
        self.project_id = await self._permitted_project() if self._from_our_own_page() else None
        if self.project_id is None:
            await self.close()
            return
        self.topics: set[str] = set()
        self.wanted = asyncio.Event()
        await self.channel_layer.group_add(group_name(self.project_id), self.channel_name)
        await self.accept()
        self.sender = asyncio.create_task(self._send_while_possible(self.project_id))

    async def disconnect(self, code: int) -> None:
        if self.sender and self.project_id is not None:
            self.sender.cancel()
            await self.channel_layer.group_discard(group_name(self.project_id), self.channel_name)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None, **_: Any) -> None:
        """Ignore the message, since pages only listen."""

    async def changed(self, event: dict[str, Any]) -> None:
        self.topics.update(event["topics"])
        self.wanted.set()

    async def _send_while_possible(self, project_id: int) -> None:
        try:
            await self._send_topics(project_id)
        except Exception as error:
            if not ends_sockets(error):
                raise
            await self.close(TRY_AGAIN_LATER)

    async def _send_topics(self, project_id: int) -> None:
        clock = asyncio.get_running_loop().time
        checked_at = clock()
        while True:
            # Waking on a quiet project too renews the place in the group, which the layer drops after a day.
            with suppress(TimeoutError):
                async with asyncio.timeout(QUIET_SECONDS):
                    await self.wanted.wait()
            # A socket outlives the sign-in that opened it, so access is checked again before it says more.
            if "access" in self.topics or clock() - checked_at > RECHECK_SECONDS:
                if await self._permitted_project() is None:
                    await self.close()
                    return
                await self.channel_layer.group_add(group_name(project_id), self.channel_name)
                checked_at = clock()
            self.wanted.clear()
            topics, self.topics = sorted(self.topics), set()
            await self.send_json(topics)
            await asyncio.sleep(GATHER_SECONDS)

    def _from_our_own_page(self) -> bool:
        headers = dict(self.scope["headers"])
        origin, host = (headers.get(name, b"").decode("latin-1") for name in (b"origin", b"host"))
        return bool(origin) and (origin == settings.WATCHBILL_URL or urlsplit(origin).netloc == host)

    async def _permitted_project(self) -> int | None:
        stored = import_module(settings.SESSION_ENGINE).SessionStore(self.scope["session"].session_key)
        user, slug = await get_user({"session": stored}), self.scope["url_route"]["kwargs"]["project"]
        project_id: int | None = await database_sync_to_async(_project_open_to)(user, slug)
        return project_id


def _project_open_to(user: Any, slug: str) -> int | None:
    member = active_membership(user, slug)
    return member.project_id if member and not lacks_second_factor(member) else None


class NoSuchSocket(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.close()
