"""Work on a few uploads at once and turn the excess away, so that a slow store cannot fill the server's memory."""

import asyncio
from contextlib import AsyncExitStack

from dashboard.config.body_limit import Application, Message, Receive, Send, refuse

EVENTS = "POST", "/api/v1/events"
ROUTES = EVENTS, ("POST", "/v1/traces")
# Large uploads queue apart, so that they hold up neither live batches nor, on SQLite, a reviewer.
LARGE_BYTES = 256 * 1024
SMALL_AT_ONCE, LARGE_AT_ONCE = 8, 2
MAX_WAIT_SECONDS = 8
RETRY_AFTER_SECONDS = 5
BUSY = "The server is busy with other uploads. Send the same request again shortly."


class BackPressure:
    def __init__(self, application: Application) -> None:
        self.application = application
        self._small, self._large = asyncio.Semaphore(SMALL_AT_ONCE), asyncio.Semaphore(LARGE_AT_ONCE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if (scope["method"], scope["path"]) not in ROUTES:
            await self.application(scope, receive, send)
            return
        size, admitted = 0, False

        async def receive_in_turn() -> Message:
            nonlocal size, admitted
            if admitted:
                # Django would return on hearing of a hang-up, and free the place while its thread still works.
                await asyncio.Future()
            message = await receive()
            size += len(message.get("body", b""))
            # Django spools the body to disk as it comes. A place is taken at its end, so a slow sender holds none.
            if message["type"] != "http.request" or message.get("more_body"):
                return message
            try:
                async with asyncio.timeout(MAX_WAIT_SECONDS):
                    await place.enter_async_context(self._large if size > LARGE_BYTES else self._small)
            except TimeoutError:
                await refuse(send, 503, BUSY, (b"retry-after", b"%d" % RETRY_AFTER_SECONDS))
                return {"type": "http.disconnect"}
            admitted = True
            return message

        async with AsyncExitStack() as place:
            await self.application(scope, receive_in_turn, send)
