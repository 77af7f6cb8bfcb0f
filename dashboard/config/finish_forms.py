"""Finish a form whose browser has hung up, as it does on a double click. The second click needs the first's reply."""

import asyncio

from dashboard.config.body_limit import Application, Message, Receive, Send

PAGES = ("/p/", "/accounts/")


class FinishForms:
    def __init__(self, application: Application) -> None:
        self.application = application

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST" or not scope["path"].startswith(PAGES):
            await self.application(scope, receive, send)
            return
        arrived = False

        async def receive_only_the_body() -> Message:
            nonlocal arrived
            if arrived:
                # On hearing of a hang-up, Django lets the view go on but skips the middleware around it.
                await asyncio.Future()
            message = await receive()
            arrived = message["type"] == "http.request" and not message.get("more_body")
            return message

        await self.application(scope, receive_only_the_body, send)
