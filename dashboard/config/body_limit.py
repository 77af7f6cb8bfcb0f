"""Refuse an oversized request as it arrives. Django would first spool all of it to disk."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from sessions.domain import limits
from sessions.infrastructure.errors import error_body

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[..., Awaitable[None]]

_IMPORT_PAGE = re.compile(r"/p/[^/]+/import/")


class BodyLimit:
    def __init__(self, application: Application) -> None:
        self.application = application

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        limit = limits.UPLOAD_BYTES if _IMPORT_PAGE.fullmatch(scope["path"]) else limits.REQUEST_BYTES
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
            await _too_large(send, limit)
            return {"type": "http.disconnect"}

        if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
            await _too_large(send, limit)
        else:
            await self.application(scope, receive_within_limit, send)


async def refuse(send: Send, status: int, detail: str, *headers: tuple[bytes, bytes], code: str = "") -> None:
    headers += ((b"content-type", b"application/json"),)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps(error_body(status, detail, code)).encode()})


async def _too_large(send: Send, limit: int) -> None:
    detail = f"The request is larger than {limit // limits.MIB:,} MiB. Send it in parts, or use `watchbill ingest`."
    await refuse(send, 413, detail)
