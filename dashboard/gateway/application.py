"""Serve `/gateway/NAME/v1/...` ahead of Django, which would keep a thread for the whole of each request."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from dashboard.config.body_limit import Application, Message, Receive, Send

if TYPE_CHECKING:
    from dashboard.gateway.services import Services

_ADDRESS = re.compile(r"/gateway/([^/]*)/?(?:v1/)?(.*)", re.DOTALL)


class Gateway:
    def __init__(self, application: Application) -> None:
        self.application = application

    @cached_property
    def _services(self) -> "Services":
        from dashboard.gateway.services import Services

        return Services()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if not (address := _ADDRESS.fullmatch(scope["raw_path"].decode("latin-1"))):
            await self.application(scope, receive, send)
            return
        # Imported here, so that a server that has no use for the gateway does not load its HTTP client.
        from dashboard.gateway.serving import serve

        await serve(self._services, scope, receive, send, upstream=address[1], path=address[2])
