"""Serve the simulated service on loopback, from a thread of its own, for the real `openai` SDK to talk to."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import parse_qsl

import uvicorn

from dashboard.demo.simulator import chat, routes
from dashboard.demo.simulator.billing import costs_page
from dashboard.demo.simulator.response_events import events_of
from dashboard.demo.simulator.responses import Responses
from dashboard.demo.simulator.script import Agent, Script
from dashboard.demo.simulator.service import ADMIN_KEY, ApiError, Service, text_of
from dashboard.demo.simulator.session import SimulatedSession
from dashboard.demo.simulator.webhooks import post_webhook
from sessions.domain import exact_json
from sessions.domain.exact_json import Json

Result = TypeVar("Result")
_COSTS = "/v1/organization/costs"
_PREFIX = "/v1/agents/sessions"
_RESPONSES = "/v1/responses"


class Request(NamedTuple):
    at: float
    method: str
    path: str
    key: str
    status: int


class _Subscriber(NamedTuple):
    key: str
    session_id: str
    events: asyncio.Queue[Json | None]


class Simulator:
    """Use it in a `with` block. Its methods can be called from any thread."""

    def __init__(self, port: int = 0) -> None:
        self.service = Service()
        self.behaviour, self.scripts = self.service.behaviour, self.service.scripts
        self.responses = Responses(self.scripts)
        self.requests: list[Request] = []
        self.subscribers: list[_Subscriber] = []
        self._listener = socket.create_server(("127.0.0.1", port), backlog=2048)
        self.base_url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/v1"
        self._loop = asyncio.new_event_loop()
        options: Json = {"lifespan": "off", "ws": "none", "log_config": None, "access_log": False}
        self._server = uvicorn.Server(uvicorn.Config(self._respond, interface="asgi3", **options))

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self._run, name="simulator", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.drop_streams()
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()

    def create(self, agent: Agent, metadata: Json | None = None) -> SimulatedSession:
        return self.call(lambda: self.service.create(agent, metadata))

    def start_turn(self, session: SimulatedSession, script: Script) -> None:
        self.call(lambda: self.service.start_turn(session, script))

    def delete(self, session_id: str) -> None:
        self.call(lambda: self._delete(session_id))

    def drop_streams(self, key: str | None = None) -> None:
        """End the open streams, or those opened with one key."""
        self.call(lambda: self._close(lambda subscriber: key in (None, subscriber.key)))

    def send_webhooks_to(self, url: str, secret: str) -> None:
        def notify(session: SimulatedSession, event_type: str) -> None:
            kind = event_type.replace("requires_action", "action_required")
            self._loop.run_in_executor(None, post_webhook, url, secret, kind, session.id)

        self.service.on_status = notify

    def call(self, work: Callable[[], Result]) -> Result:
        """Run something on the service's own loop."""

        async def run() -> Result:
            return work()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._server.serve([self._listener]))

    def _close(self, chosen: Callable[[_Subscriber], bool]) -> None:
        for subscriber in filter(chosen, self.subscribers):
            subscriber.events.put_nowait(None)

    def _delete(self, session_id: str) -> None:
        self._close(lambda subscriber: subscriber.session_id == session_id)
        self.service.delete(session_id)

    async def _respond(self, scope: Any, receive: Any, send: Any) -> None:
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        key, body = headers.get("authorization", "").removeprefix("Bearer "), b""
        while body_part := await receive():
            body += body_part.get("body", b"")
            if not body_part.get("more_body"):
                break

        async def start(status: int, content_type: str) -> None:
            self.requests.append(Request(time.time(), scope["method"], scope["path"], key, status))
            extra = [(b"retry-after", str(self.behaviour.retry_after).encode())] * (status == 429)
            reply_headers = [(b"content-type", content_type.encode()), *extra]
            await send({"type": "http.response.start", "status": status, "headers": reply_headers})

        try:
            self._admit(key, scope["path"])
            status, reply = self._route(scope, exact_json.loads(body.decode() or "{}"), headers.get("idempotency-key"))
        except ApiError as error:
            status, reply = error.status, {"error": {"type": error.code, "code": error.code, "message": str(error)}}
        if isinstance(reply, SimulatedSession):
            subscriber = _Subscriber(key, reply.id, asyncio.Queue())
            await self._stream(reply, subscriber, start, receive, send, creating=scope["method"] == "POST")
        elif isinstance(reply, list):
            await start(status, "text/event-stream")
            for event in reply:
                await send({"type": "http.response.body", "body": _frame(event), "more_body": True})
                await asyncio.sleep(0)  # Or the server would not notice a hang-up.
            await send({"type": "http.response.body"})
        else:
            await start(status, "application/octet-stream" if isinstance(reply, bytes) else "application/json")
            content = reply if isinstance(reply, bytes) else exact_json.dumps(reply).encode()
            await send({"type": "http.response.body", "body": content})

    def _admit(self, key: str, path: str) -> None:
        if key not in ({ADMIN_KEY} if path == _COSTS else self.behaviour.keys):
            raise ApiError(401, "unauthorized", f"Incorrect API key provided: {key}.")
        if self.behaviour.throttled_requests > 0:
            self.behaviour.throttled_requests -= 1
            raise ApiError(429, "rate_limit_exceeded", "Rate limit reached.")

    def _route(
        self, scope: Any, body: Json, idempotency_key: str | None
    ) -> tuple[int, Json | list[Json] | bytes | SimulatedSession]:
        """A session in the reply stands for its event stream, and a list holds the events of a response."""
        service, path = self.service, scope["path"].removeprefix(_PREFIX).split("/")[1:]
        query = dict(parse_qsl(scope["query_string"].decode()))
        if scope["path"] == _COSTS:
            days = min(int(query.get("limit", 7)), self.behaviour.largest_page)
            return 200, costs_page(service.sessions.values(), int(query.get("page") or query["start_time"]), days)
        if scope["path"] == "/v1/chat/completions":
            completion, options = chat.complete(self.responses, body), body.get("stream_options") or {}
            if not body.get("stream"):
                return 200, completion
            return 200, chat.chunks_of(completion, with_usage=bool(options.get("include_usage")))
        if scope["path"].startswith("/v1/conversations"):
            return 200, self._route_conversation(scope["method"], scope["path"].split("/")[3:])
        if scope["path"] == "/v1/models":
            return 200, {"object": "list", "data": [{"id": "gpt-6-sol", "object": "model"}]}
        if scope["path"].startswith(_RESPONSES):
            return 200, self._route_response(scope["method"], scope["path"].split("/")[3:], body, query)
        match scope["method"], path:
            case "POST", []:
                session = routes.create_session(service, body)
                service.on_status(session, "agent.session.created")
                if body.get("input"):
                    service.start_turn(session, text_of(body["input"]))
                return 200, session if body.get("stream") else session.object
            case "GET", [session_id, "events"]:
                return 200, service.find(session_id)
            case "POST", [session_id, "events"]:
                for event in body["events"]:
                    service.accept(service.find(session_id), event, idempotency_key)
                return 202, b""
            case "DELETE", [session_id]:
                self._delete(session_id)
                return 200, {"id": session_id, "object": "agent.session.deleted", "deleted": True}
        return 200, routes.read(service, path, query)

    def _route_conversation(self, method: str, path: list[str]) -> Json:
        match method, path:
            case "POST", []:
                return {"id": self.responses.new_id("conv"), "object": "conversation"}
            case "GET", [conversation_id, "items"]:
                return {
                    "object": "list",
                    "data": self.responses.conversations.get(conversation_id, []),
                    "has_more": False,
                }
        raise ApiError(404, "not_found_error", "The simulator has no such route.")

    def _route_response(self, method: str, path: list[str], body: Json, query: dict[str, str]) -> Json | list[Json]:
        match method, path:
            case "POST", []:
                response = self.responses.create(body)
                if body.get("stream"):
                    return events_of(response)
                return self.responses.queued(response) if body.get("background") else response
            case "POST", [response_id, "cancel"]:
                return self.responses.cancel(response_id)
            case "POST", ["compact"]:
                return self.responses.compact(body)
            case "GET", [response_id, "input_items"]:
                return {"object": "list", "data": self.responses.inputs[response_id], "has_more": False}
            case "GET", [response_id]:
                if query.get("stream") != "true":
                    return self.responses.find(response_id)
                return events_of(self.responses.resumed(response_id))[int(query.get("starting_after", -1)) + 1 :]
        raise ApiError(404, "not_found_error", "The simulator has no such route.")

    async def _stream(
        self, session: SimulatedSession, subscriber: _Subscriber, start: Any, receive: Any, send: Any, *, creating: bool
    ) -> None:
        """There is no replay: a subscriber gets only what happens from now on."""
        deliver = subscriber.events.put_nowait
        session.listeners.append(deliver)
        self.subscribers.append(subscriber)
        if creating:
            deliver(
                {"type": "agent.session.created", "event_id": session.new_id("evt"), "session": dict(session.object)}
            )
        hang_up = asyncio.ensure_future(receive())
        hang_up.add_done_callback(lambda _: deliver(None))
        try:
            await start(200, "text/event-stream")
            await send({"type": "http.response.body", "body": b":\n\n", "more_body": True})
            while event := await subscriber.events.get():
                await send({"type": "http.response.body", "body": _frame(event), "more_body": True})
                if creating and event["type"] == "agent.session.idle":
                    break
            await send({"type": "http.response.body"})
        finally:
            hang_up.cancel()
            session.listeners.remove(deliver)
            self.subscribers.remove(subscriber)


def _frame(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {exact_json.dumps(event)}\n\n".encode()
