"""Hold a Socket Mode connection for each project. Every server does, and Slack gives each click to one of them."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from channels.db import database_sync_to_async
from django.conf import settings
from django.db import Error as DatabaseError
from django.utils import timezone

from approvals.slack import clicks
from approvals.slack.models import HEARTBEAT, SlackWorkspace
from approvals.slack.web_api import REQUEST_SECONDS, proxy, refusal_in
from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping
from sessions.infrastructure.async_tasks import cancel_all
from sessions.infrastructure.encryption import decrypt
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.live import announce

if TYPE_CHECKING:
    from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
    from slack_sdk.socket_mode.request import SocketModeRequest

Result = TypeVar("Result")

TICK_SECONDS = 2.0
CONNECT_SECONDS = 20
MAX_RETRY_SECONDS = 60
logger = logging.getLogger(__name__)


async def listen(tick: float = TICK_SECONDS) -> None:
    """Keep a socket open for each connected workspace, until cancelled."""
    sockets: dict[int, asyncio.Task[None]] = {}
    try:
        while True:
            with suppress(DatabaseError):  # The sockets stay as they are until it is back.
                workspaces = await _in_thread(lambda: SlackWorkspace.objects.in_bulk())
                await cancel_all([sockets.pop(pk) for pk in sockets.keys() - workspaces.keys()])
                for pk in workspaces.keys() - sockets.keys():
                    sockets[pk] = asyncio.create_task(_Socket(workspaces[pk], tick).keep_open())
            await asyncio.sleep(tick)
    finally:
        await cancel_all(list(sockets.values()))


async def _in_thread(work: Callable[[], Result]) -> Result:
    result: Result = await database_sync_to_async(work, thread_sensitive=False)()
    return result


class _Socket:
    def __init__(self, workspace: SlackWorkspace, tick: float) -> None:
        self.workspace, self.tick = workspace, tick
        self.greeted_as: str | None = None
        self.pause = tick

    async def keep_open(self) -> None:
        """Connect, and reconnect with a back-off.

        The SDK's own reconnecting retries a spent address for ever, and says nothing of a revoked token.
        """
        await asyncio.to_thread(import_module, "slack_sdk.socket_mode.aiohttp")  # Too slow for the server's loop.
        from slack_sdk.errors import SlackApiError

        while True:
            try:
                await self._hold()
                problem = "The connection was lost."
            except SlackApiError as error:
                problem = str(refusal_in(error))
            except Refused as refusal:
                problem = str(refusal)
            except Exception as error:
                problem = f"Slack could not be reached ({type(error).__name__})."
            logger.warning("Not listening to the Slack workspace %s. %s", self.workspace.team_id, problem)
            await self._note(heard_at=None, problem=problem)
            await asyncio.sleep(self.pause)
            self.pause = min(self.pause * 2, MAX_RETRY_SECONDS)

    async def _hold(self) -> None:
        from slack_sdk.socket_mode.aiohttp import SocketModeClient
        from slack_sdk.web.async_client import AsyncWebClient

        web = AsyncWebClient(base_url=settings.WATCHBILL_SLACK_API, timeout=REQUEST_SECONDS)
        client = SocketModeClient(
            decrypt(self.workspace.sealed_app_token), web_client=web, auto_reconnect_enabled=False
        )
        client.proxy = web.proxy = proxy()
        client.message_listeners.append(self._on_message)
        client.socket_mode_request_listeners.append(self._on_request)
        self.greeted_as = None
        try:
            client.wss_uri = await client.issue_new_wss_url()
            async with asyncio.timeout(CONNECT_SECONDS):
                await client.connect()
            await self._watch(client)
        finally:
            await client.close()

    async def _watch(self, client: "AsyncBaseSocketModeClient") -> None:
        """Return when the connection is lost. One miss is allowed, since Slack has the SDK renew it every few hours."""
        misses, noted_at = 0, -HEARTBEAT.total_seconds()
        while misses < 2:
            await asyncio.sleep(self.tick)
            misses = 0 if await client.is_connected() else misses + 1
            if self.greeted_as not in (None, self.workspace.app_id):
                raise Refused("The two tokens belong to different Slack apps. Connect again with both from one app.")
            if self.greeted_as and not misses and time.monotonic() - noted_at >= HEARTBEAT.total_seconds():
                noted_at, self.pause = time.monotonic(), self.tick
                await self._note(heard_at=timezone.now(), problem="")

    async def _on_message(self, _client: "AsyncBaseSocketModeClient", message: Json, _raw: str | None) -> None:
        if message.get("type") == "hello":
            self.greeted_as = mapping(message.get("connection_info")).get("app_id", self.workspace.app_id)

    async def _on_request(self, client: "AsyncBaseSocketModeClient", request: "SocketModeRequest") -> None:
        """Handle a click or a form.

        Slack wants each acknowledged within three seconds. Only a form's answer has to be in the acknowledgement.
        """
        kind, reply = request.type == "interactive" and request.payload.get("type"), None
        if kind == "view_submission":
            reply = await _in_thread(partial(clicks.on_denial, self.workspace, request.payload))
        await client.send_socket_mode_response(
            {"envelope_id": request.envelope_id} | ({"payload": reply} if reply else {})
        )
        if kind == "block_actions":
            await _in_thread(partial(clicks.on_button, self.workspace, request.payload))

    async def _note(self, **changes: Any) -> None:
        def note() -> None:
            SlackWorkspace.objects.filter(pk=self.workspace.pk).update(**changes)
            announce(self.workspace.project_id, "slack")

        with suppress(DatabaseError):
            await _in_thread(note)
