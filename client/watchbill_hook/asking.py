"""Ask, wait and claim. A call runs only on Watchbill's word that no rule matches it, or on a claim's 200."""

import json
import os
import time
from urllib.parse import quote

from watchbill_hook.calls import Call, text_in
from watchbill_hook.server import Json, Problem, Reply, Server, Unavailable

AGENT = "codex"
LONG_POLL = 20
REPLY_SECONDS = 10
PAUSE = 0.5
PATIENCE_TO_ASK = 2
"""Short, since every call of Codex's waits this long while the server is down."""
PATIENCE_WHILE_HELD = 60
"""Long enough for the server to restart."""


class CallRefused(Exception):
    """Watchbill's own words for the model."""


def permission_for(call: Call, event: Json, server: Server, wait: int) -> Json | None:
    """Return if the call may run, with the input to use instead if a reviewer edited it."""
    question = {
        "session_id": text_in(event, "session_id"),
        "call_id": text_in(event, "tool_use_id"),
        "turn_id": event.get("turn_id") or None,
        "tool": call.tool,
        "flattened_name": call.is_mcp,
        "arguments": call.arguments,
        "editable": call.editable,
        "agent": AGENT,
        "requested_by": os.environ.get("WATCHBILL_REQUESTED_BY") or None,
        "expires_in": wait,
        "only_if_matched": True,
    }
    reply = _send(server, "", json.dumps(question).encode(), PATIENCE_TO_ASK)
    if reply.status == 204 and reply.headers.get("Watchbill-Policy") == "unmatched":
        return None
    released = _claim_when_approved(server, _request_in(reply))
    return call.input_for(released["arguments"]) if released["revision"] else None


def _claim_when_approved(server: Server, request: Json) -> Json:
    path, key = "/" + quote(request["id"], safe=""), {"Idempotency-Key": os.urandom(24).hex()}
    while True:
        if request["status"] == "pending":
            reply = _send(server, f"{path}?wait={LONG_POLL}&quiet=true", None)
            if not (reply.status == 204 and reply.headers.get("Watchbill-Wait") == "unchanged"):
                request = _request_in(reply)
            if request["status"] == "pending":
                time.sleep(PAUSE)  # Do not spin if something in between cuts long polls short.
        elif request["status"] == "approved":
            reply = _send(server, f"{path}/claim", b"", headers=key)
            if reply.status == 409 and reply.body.get("code") == "frozen":
                time.sleep(2 * PAUSE)
            elif reply.status == 409:
                time.sleep(PAUSE)
                request = _request_in(_send(server, path, None))
            elif (request := _request_in(reply))["status"] == "claimed":
                return request
            else:
                raise Problem("Watchbill did not release it")
        else:
            raise CallRefused(request.get("refusal") or "This call was released once already, so it was not run again.")


def _send(
    server: Server,
    path: str,
    body: bytes | None,
    patience: float = PATIENCE_WHILE_HELD,
    headers: dict[str, str] | None = None,
) -> Reply:
    timeout, failing_since = REPLY_SECONDS + LONG_POLL * (body is None), None
    while True:
        try:
            reply = server.send(f"/approvals{path}", body, timeout=timeout, headers=headers)
            if isinstance(problem := reply.problem("ask"), Unavailable):
                raise problem
            return reply
        except Unavailable:
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since + PAUSE > patience:
                raise
            time.sleep(PAUSE)


def _request_in(reply: Reply) -> Json:
    """Return the request in a reply, or raise. A proxy's own 200 says nothing about the request."""
    if reply.status in (200, 201) and all(isinstance(reply.body.get(name), str) for name in ("id", "status")):
        return reply.body
    raise reply.problem("ask")
