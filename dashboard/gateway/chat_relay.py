"""A Chat Completions stream as the application sees it.

Even a call's name can come in fragments, so calls are sent at the end, each in one piece and exactly as it was judged.
"""

import secrets

from dashboard.gateway.caller import EVENT_STREAM, Caller
from dashboard.gateway.calls import Decision, ProposedCall
from dashboard.gateway.chat_messages import as_shown, choices_in, without_calls
from dashboard.gateway.dialect import MayPass
from dashboard.gateway.errors import GatewayError, UpstreamError
from dashboard.gateway.progress import Progress
from dashboard.gateway.round_log import RoundLog
from dashboard.gateway.upstream_client import Reply, json_in
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, sequence, text
from sessions.formats.chat_chunks import Assembly
from sessions.formats.chat_messages import LEGACY

_MIN_UNIQUE_ID_LENGTH = 16
_HEAD = ("id", "created", "model", "system_fingerprint", "service_tier")


def id_of(completion: Json) -> str:
    """Return the id under which a completion is recorded.

    Some servers use a few hundred ids again and again. Without the prefix, one would pass for a session's name.
    """
    id = text(completion.get("id")).removeprefix("chatcmpl-")
    return f"chatcmpl-{id if len(id) >= _MIN_UNIQUE_ID_LENGTH else secrets.token_hex(12)}"


class ChatRelay:
    def __init__(self, caller: Caller, request: Json) -> None:
        self.passed: list[ProposedCall] = []
        self._caller, self._head = caller, Json()
        self._wants_usage = bool(mapping(request.get("stream_options")).get("include_usage"))

    async def relay(self, reply: Reply, log: RoundLog, may_pass: MayPass) -> Json:
        assembly, is_first = Assembly(), not self._head
        await self._caller.start(200, (dict(reply.headers) | dict(EVENT_STREAM)).items())
        try:
            async for frame, data in reply.events():
                if data in ("", "[DONE]"):
                    continue
                if (chunk := json_in(data)).get("error"):
                    raise UpstreamError(502, [], data.encode())
                assembly.add(chunk)
                if chunk.get("choices"):
                    log.name(id_of(chunk))
                    self._head = self._head or _head_of(chunk)
                    await self._relay_words(chunk, frame * is_first)
        finally:
            if log.response_id:
                log.add(log.labelled(assembly.completion))
        choices = choices_in(assembly.completion)
        if not (choices and all(each.get("finish_reason") for each in choices)):
            raise GatewayError(502, "upstream_failed", "The upstream's stream closed before the completion ended.")
        return assembly.completion

    async def _relay_words(self, chunk: Json, frame: bytes) -> None:
        choices: list[Json] = [
            {name: value for name, value in each.items() if name != "message"}
            | {"delta": without_calls(mapping(each.get("delta"))), "finish_reason": None}
            for each in choices_in(chunk)
        ]
        if frame and choices == chunk["choices"] and not chunk.get("usage"):
            await self._caller.write(frame)
        elif any(value for each in choices for value in each["delta"].values()):
            await self._send(choices)

    async def replay(self, reply: Json) -> None:
        await self._caller.start(200, EVENT_STREAM)
        self._head = self._head or _head_of(reply)
        for index, choice in enumerate(choices_in(reply)):
            await self._send_delta(index, without_calls(mapping(choice.get("message"))))

    async def keep_alive(self) -> None:
        await self._send_delta(0, {})

    async def finish(self, progress: Progress, decisions: list[Decision]) -> None:
        reply = as_shown(progress.reply or {}, decisions)
        for index, choice in enumerate(choices_in(reply)):
            message = mapping(choice.get("message"))
            for number, call in enumerate(sequence(message.get("tool_calls"))):
                await self._send_delta(index, {"tool_calls": [mapping(call) | {"index": number}]})
            if message.get(LEGACY):
                await self._send_delta(index, {LEGACY: message[LEGACY]})
            await self._send([{"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}])
        if self._wants_usage and reply.get("usage"):
            await self._send([], usage=reply["usage"])
        await self._caller.end(b"data: [DONE]\n\n")

    async def fail(self, error: Json) -> None:
        await self._caller.end(f"data: {exact_json.dumps({'error': error})}\n\n".encode())

    async def _send_delta(self, index: int, delta: Json) -> None:
        await self._send([{"index": index, "delta": delta, "finish_reason": None}])

    async def _send(self, choices: list[Json], **more: object) -> None:
        await self._caller.write(f"data: {exact_json.dumps(self._head | {'choices': choices} | more)}\n\n".encode())


def _head_of(reply: Json) -> Json:
    return {name: reply[name] for name in _HEAD if name in reply} | {"object": "chat.completion.chunk"}
