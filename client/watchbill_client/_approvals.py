"""Watchbill's approvals API."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any
from urllib.parse import quote

import httpx2

from watchbill_client import _exact
from watchbill_client._calls import Call, Outcome
from watchbill_client._recorder import Recorder
from watchbill_client._records import Json, mapping
from watchbill_client._retry_after import retry_after
from watchbill_client._retrying import retrying
from watchbill_client._runtime import Runtime
from watchbill_client._server import TIMEOUT, Unavailable

WAIT_AFTER_FAILURE = 20
"""A proxy that cuts off longer waits must not use up the caller's patience."""


class Refused(Exception):
    """Watchbill will not take this request as things stand."""

    def __init__(self, reason: str, status: int | None = None, code: str = "", wait: float = 0) -> None:
        super().__init__(reason)
        self.status, self.code, self.wait = status, code, wait


@dataclass(frozen=True)
class Approvals:
    """Each method returns the current request. It raises `Refused`, or `Unavailable` once patience has run out."""

    recorder: Recorder
    patience: float
    runtime: Runtime

    async def ask(self, call: Call) -> Json:
        question = {"session_id": call.session_id, "call_id": call.call_id, "tool": call.tool}
        # The namespace goes apart, so that a server that knows of none still applies its rules for the bare name.
        names = "namespace", "agent", "metadata", "requested_by", "reason"
        known = {name: value for name in names if (value := vars(call)[name]) not in (None, "")}
        return await self._send("POST", "", question | known | {"arguments": call.parsed_arguments()})

    async def read(self, request: Json, wait: float = 0) -> Json:
        """Wait up to so many seconds for its status to change."""
        waits = chain([wait], repeat(min(wait, WAIT_AFTER_FAILURE)))

        def attempt() -> Json:
            seconds = next(waits)
            options: Json = {"params": {"wait": f"{seconds:.2f}", "while": request["status"], "quiet": "true"}}
            if seconds > WAIT_AFTER_FAILURE:  # A connection that is silent for longer than this is dead.
                options["timeout"] = httpx2.Timeout(seconds + 10, connect=TIMEOUT.connect)
            return self._send_once("GET", _path(request), options, unchanged=request)

        return await self._retrying(attempt)

    async def claim(self, request: Json, key: str) -> Json:
        return await self._send("POST", f"{_path(request)}/claim", headers={"Idempotency-Key": key})

    async def report(self, request: Json, outcome: Outcome) -> Json:
        result = {"success": outcome.success, "output": outcome.output if outcome.success else outcome.error}
        return await self._send("POST", f"{_path(request)}/result", result)

    async def _send(self, method: str, path: str, body: Json | None = None, **options: Any) -> Json:
        if body is not None:
            options |= {"content": _exact.dumps(body), "headers": {"Content-Type": "application/json"}}
        return await self._retrying(lambda: self._send_once(method, path, options))

    async def _retrying(self, attempt: Callable[[], Json]) -> Json:
        return await retrying(
            self.runtime,
            self.patience,
            lambda: self.runtime.blocking(attempt),
            lambda error: error.wait if isinstance(error, Unavailable) else None,
        )

    def _send_once(self, method: str, path: str, options: Json, unchanged: Json | None = None) -> Json:
        if self.recorder.closed:
            raise Refused("its client is closed")
        reply = self.recorder.server.request(method, f"/approvals{path}", **options)
        status = reply.status_code
        if unchanged and status == 204 and reply.headers.get("Watchbill-Wait") == "unchanged":
            return unchanged
        try:
            body = mapping(_exact.loads(reply.content))
        except ValueError:
            body = {}
        # A proxy's own 200 or 204 says nothing about the request.
        if reply.is_success and all(isinstance(body.get(name), str) for name in ("id", "status")):
            return body
        if status in (401, 403):
            raise Refused(f"it refused the key ({status}), which must be current and have the `ask` scope", status)
        if reply.is_client_error and status not in (408, 429):
            raise Refused(f"it answered {status}{_explanation(body)}", status, _code(body), retry_after(reply.headers))
        raise Unavailable(f"its address answered {status}", status, retry_after(reply.headers))


def _path(request: Json) -> str:
    return "/" + quote(request["id"], safe="")


def _code(body: Json) -> str:
    """Return an error's code. A server that sends no code names a freeze in these words."""
    frozen = str(body.get("detail")).startswith("An operator has frozen")
    return str(body.get("code") or ("frozen" if frozen else ""))


def _explanation(body: Json) -> str:
    message = body.get("detail")
    return f" ({message.rstrip('.')})" if isinstance(message, str) else ""
