"""The Responses API as a `Dialect`."""

import secrets
import time

from dashboard.gateway.calls import ProposedCall, call_in
from dashboard.gateway.dialect import Dialect
from dashboard.gateway.progress import Progress
from dashboard.gateway.response_amendments import amendments, anchors, for_upstream
from dashboard.gateway.response_relay import ResponseRelay, as_shown
from sessions.domain.exact_json import Json
from sessions.domain.lenient import text
from sessions.formats.response_objects import input_of, output_of


def id_of(reply: Json) -> str:
    return text(reply.get("id")) or f"resp_unnamed_{secrets.token_hex(12)}"


def as_record(reply: Json) -> Json:
    return {"object": "response"} | reply


def failure(request: Json, error: Json, may_be_billed: bool) -> Json:
    usage = None if may_be_billed else {"input_tokens": 0, "output_tokens": 0}
    about = {name: request.get(name) for name in ("model", "metadata")} | {"created_at": int(time.time())}
    return about | {"id": f"resp_failed_{secrets.token_hex(12)}", "status": "failed", "error": error, "usage": usage}


def calls_in(reply: Json) -> list[ProposedCall]:
    return list(filter(None, map(call_in, output_of(reply))))


def next_request(progress: Progress, answers: dict[str, list[Json]]) -> Json:
    request, reply, told = progress.request, progress.reply or {}, [item for each in answers.values() for item in each]
    # A choice that forces a call would only bring the same call again.
    forced = {"tool_choice": "auto"} if request.get("tool_choice") not in (None, "auto", "none") else {}
    if request.get("conversation"):
        return request | forced | {"input": told}
    if reply.get("background") or (request.get("previous_response_id") and request.get("store") is not False):
        return request | forced | {"input": told, "previous_response_id": reply.get("id")}
    # This works whether or not the upstream stores anything.
    return request | forced | {"input": [*input_of(request), *output_of(reply), *told]}


DIALECT = Dialect(
    path="responses",
    relay_to=ResponseRelay,
    anchors=anchors,
    for_upstream=for_upstream,
    amendments=amendments,
    id_of=id_of,
    as_record=as_record,
    failure=failure,
    calls_in=calls_in,
    as_shown=as_shown,
    next_request=next_request,
)
