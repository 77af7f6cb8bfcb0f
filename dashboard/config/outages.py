"""What a request is told when the database is unavailable or the disk is full."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from dashboard.config.body_limit import Application, Message, Receive, Send, refuse
from sessions.infrastructure.errors import error_body
from sessions.infrastructure.full_disk import disk_is_full

RETRY_AFTER_SECONDS = 5
TRY_AGAIN_LATER = 1013
"""A WebSocket's 503."""
_HEADERS = {"Retry-After": str(RETRY_AFTER_SECONDS), "Cache-Control": "no-store"}
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outage:
    code: str
    detail: str
    heading: str
    advice: str

    def as_json(self) -> HttpResponse:
        return JsonResponse(error_body(503, self.detail, self.code), status=503, headers=_HEADERS)

    def as_page(self, request: HttpRequest) -> HttpResponse:
        # Rendered without the request, whose user and messages are in the database.
        page = render_to_string("503.html", {"outage": self, "posted": request.method == "POST"})
        return HttpResponse(page, status=503, headers=_HEADERS | {"Watchbill-Outage": self.heading})


DATABASE_UNAVAILABLE = Outage(
    "unavailable",
    "The database cannot be reached. Send the same request again shortly.",
    "The database cannot be reached",
    "Watchbill recovers automatically when the database is back.",
)
DISK_FULL = Outage(
    "disk_full",
    "The server's disk is full. Send the same request again once there is room.",
    "The disk is full",
    "Nothing can be saved until whoever runs the server makes room.",
)


def outage_behind(error: BaseException | None) -> Outage | None:
    if disk_is_full(error):
        return DISK_FULL
    return DATABASE_UNAVAILABLE if isinstance(error, InterfaceError | OperationalError) else None


def ends_sockets(error: Exception) -> bool:
    if settings.REDIS_URL:
        from redis import RedisError  # Slow to load, and an embedded install never needs it.

        if isinstance(error, RedisError):
            return True
    return bool(outage_behind(error))


class AnswerOutages:
    """For what happens outside Django's handler: a socket, and a large body on its way to a temporary file."""

    def __init__(self, application: Application) -> None:
        self.application = application

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        answered = False

        async def send_and_note(message: Message) -> None:
            nonlocal answered
            answered |= message["type"] in ("http.response.start", "websocket.close")
            await send(message)

        try:
            await self.application(scope, receive, send_and_note)
        except Exception as error:
            if scope["type"] == "websocket" and ends_sockets(error):
                logger.warning("A live page was cut off (%s). It will connect again.", type(error).__name__)
                if not answered:
                    with suppress(OSError, RuntimeError):  # The page may have gone first.
                        await send({"type": "websocket.close", "code": TRY_AGAIN_LATER})
            elif not answered and (outage := outage_behind(error)):
                logger.error("A request was refused. %s.", outage.heading)
                headers = _HEADERS | {"Watchbill-Outage": outage.heading}
                encoded = ((name.lower().encode(), value.encode()) for name, value in headers.items())
                await refuse(send, 503, outage.detail, *encoded, code=outage.code)
            else:
                raise
