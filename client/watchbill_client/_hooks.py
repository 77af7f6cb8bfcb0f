"""Hook into the HTTP client under an OpenAI client, which its `with_options()` copies share."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, unquote

import anyio
import httpx2
from openai import AsyncOpenAI, OpenAI

from watchbill_client._chains import named_session
from watchbill_client._listeners import SessionListener, StreamListener
from watchbill_client._log import log_errors
from watchbill_client._recorder import Recorder
from watchbill_client._records import now, parse
from watchbill_client._response_listener import ResponseListener
from watchbill_client._service import OWN_REQUEST, Service, borrow
from watchbill_client._sockets import watch_sockets
from watchbill_client._tap import tap

_ROUTE = re.compile(r"(?P<sessions>[^?]*/agents/sessions)(?:/(?P<id>[^/?]+)(?P<events>/events)?)?(?:\?.*)?")
_RESPONSES = re.compile(r"[^?]*/responses(?:/compact|/(?!input_tokens)(?P<id>[^/?]+)(?:/cancel)?)?(?:\?.*)?")
_SENT_AT = "watchbill_sent_at"
_SDK_DEFAULTS = ("SyncHttpxClientWrapper", "AsyncHttpxClientWrapper")
_POLL = 0.02


def attach(client: OpenAI | AsyncOpenAI, recorder: Recorder) -> None:
    http = client._client
    requests, responses = http.event_hooks["request"], http.event_hooks["response"]
    watch_sockets(_recorder_of)
    if earlier := _hooks_of(client):
        earlier.recorder = recorder
        return
    hooks = _Hooks(http, recorder)
    if isinstance(client, AsyncOpenAI):
        requests.append(hooks.before_async)
        responses.append(hooks.after_async)
    else:
        requests.append(hooks.before)
        responses.append(hooks.after)


def _hooks_of(client: OpenAI | AsyncOpenAI) -> "_Hooks | None":
    owners = (getattr(hook, "__self__", None) for hook in client._client.event_hooks["request"])
    return next((owner for owner in owners if isinstance(owner, _Hooks)), None)


def _recorder_of(client: OpenAI | AsyncOpenAI) -> Recorder | None:
    hooks = _hooks_of(client)
    return hooks.recorder if hooks and not hooks.recorder.closed else None


class _Hooks:
    def __init__(self, http: httpx2.Client | httpx2.AsyncClient, recorder: Recorder) -> None:
        self.recorder = recorder
        # Holding the SDK's own client would keep it from closing when the application lets go of it.
        self._own_http = None if type(http).__name__ in _SDK_DEFAULTS else http

    def before(self, request: httpx2.Request) -> None:
        may_go = self._announce(request)
        while not may_go():
            time.sleep(_POLL)

    async def before_async(self, request: httpx2.Request) -> None:
        may_go = self._announce(request)
        while not may_go():
            await anyio.sleep(_POLL)

    def after(self, response: httpx2.Response) -> None:
        with log_errors():
            if response.is_success and (route := self._route(response.request)):
                (self._listen_to_response if route.re is _RESPONSES else self._listen)(response, route)

    async def after_async(self, response: httpx2.Response) -> None:
        self.after(response)

    def _route(self, request: httpx2.Request) -> re.Match[str] | None:
        if self.recorder.closed or OWN_REQUEST in request.extensions:
            return None
        if route := _RESPONSES.fullmatch(str(request.url)):
            return None if request.method == "DELETE" else route
        return _ROUTE.fullmatch(str(request.url))

    def _announce(self, request: httpx2.Request) -> Callable[[], bool]:
        with log_errors():
            if route := self._route(request):
                request.extensions = {**request.extensions, _SENT_AT: now()}
                if request.method == "DELETE" and route["id"] and not route["events"]:
                    session_id = unquote(route["id"])
                    service = self._service(request, route)(session_id)
                    retry = request.headers.get("x-stainless-retry-count", "0") != "0"
                    return self.recorder.follower.before_delete(session_id, service, retry=retry)
        return lambda: True

    def _listen(self, response: httpx2.Response, route: re.Match[str]) -> None:
        request, follower, put = response.request, self.recorder.follower, self.recorder.put
        session_id, service = unquote(route["id"] or ""), self._service(request, route)

        def poll(session_id: str) -> None:
            follower.input_sent(session_id, service(session_id))

        if _is_stream(response):
            tap(response, StreamListener(session_id, put, follower, service))
        elif route["events"]:
            poll(session_id)
        elif request.method == "DELETE":
            follower.deleted(session_id)
        elif session_id or request.method == "POST":
            starts_a_turn = not session_id and parse(request.content).get("input")
            at = request.extensions.get(_SENT_AT) or now()
            tap(response, SessionListener(at, put, poll if starts_a_turn else None))

    def _listen_to_response(self, response: httpx2.Response, route: re.Match[str]) -> None:
        if traced := self.recorder.traced():
            traced.streamed = _is_stream(response)
            tap(response, traced)
            return
        request = response.request
        listener = ResponseListener(
            self.recorder.put,
            self.recorder.chains,
            request=b"" if route["id"] else request.content,
            sent_at=request.extensions.get(_SENT_AT) or now(),
            name=named_session.get(),
            response_id=unquote(route["id"] or ""),
            streamed=_is_stream(response),
        )
        tap(response, listener)

    def _service(self, request: httpx2.Request, route: re.Match[str]) -> Callable[[str], Service]:
        loop = None
        with suppress(RuntimeError):
            loop = asyncio.get_running_loop()
        get = borrow(self._own_http, loop) if self._own_http else self.recorder.connections.get
        return lambda session_id: Service(get, request, f"{route['sessions']}/{quote(session_id, safe='')}")


def _is_stream(response: httpx2.Response) -> bool:
    return response.headers.get("content-type", "").lower().startswith("text/event-stream")
