"""Watchbill's approvals API."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from watchbill_client import _exact
from watchbill_client._calls import Call, Outcome
from watchbill_client._recorder import Recorder
from watchbill_client._records import Json, mapping
from watchbill_client._retry_after import retry_after
from watchbill_client._retrying import retrying
from watchbill_client._runtime import Runtime
from watchbill_client._server import Unavailable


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
        return await self._send("GET", _path(request), params={"wait": f"{wait:.2f}", "while": request["status"]})

    async def claim(self, request: Json, key: str) -> Json:
        return await self._send("POST", f"{_path(request)}/claim", headers={"Idempotency-Key": key})

    async def report(self, request: Json, outcome: Outcome) -> Json:
        result = {"success": outcome.success, "output": outcome.output if outcome.success else outcome.error}
        return await self._send("POST", f"{_path(request)}/result", result)

    async def _send(self, method: str, path: str, body: Json | None = None, **options: Any) -> Json:
        if body is not None:
            options |= {"content": _exact.dumps(body), "headers": {"Content-Type": "application/json"}}
        return await retrying(
            self.runtime,
            self.patience,
            lambda: self.runtime.blocking(lambda: self._send_once(method, path, options)),
            lambda error: error.wait if isinstance(error, Unavailable) else None,
        )

    def _send_once(self, method: str, path: str, options: Json) -> Json:
        if self.recorder.closed:
            raise Refused("its client is closed")
        reply = self.recorder.server.request(method, f"/approvals{path}", **options)
        status = reply.status_code
        try:
            body = mapping(_exact.loads(reply.content))
        except ValueError:
            body = {}
        # A proxy's own 200 says nothing about the request.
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
    """A server that sends no code names a freeze in these words."""
    frozen = str(body.get("detail")).startswith("An operator has frozen")
    return str(body.get("code") or ("frozen" if frozen else ""))


def _explanation(body: Json) -> str:
    message = body.get("detail")
    return f" ({message.rstrip('.')})" if isinstance(message, str) else ""
