"""A Responses stream as the application sees it: without the calls that are held, and numbered with no gaps.

A stream in the background can be resumed, so its numbers must be the same each time that it is relayed. Its calls all
come at the end, whatever the policy is, and events that belong to one connection take no number of their own.
"""

from collections import defaultdict
from collections.abc import Iterator

from dashboard.gateway.caller import EVENT_STREAM, Caller
from dashboard.gateway.calls import Decision, ProposedCall, call_in
from dashboard.gateway.dialect import MayPass
from dashboard.gateway.errors import GatewayError
from dashboard.gateway.progress import Progress
from dashboard.gateway.round_log import RoundLog
from dashboard.gateway.upstream_client import Reply, json_in
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, sequence, text, whole_number
from sessions.formats.openai_common import REWRITTEN
from sessions.formats.response_objects import output_of
from sessions.formats.responses import KEEPALIVE

ADDED, DONE = "response.output_item.added", "response.output_item.done"
_ENDINGS = ("completed", "incomplete", "failed", "cancelled")
_PIECES_OF_CALLS = ("response.function_call_arg", "response.custom_tool_call_input", "response.shell_call_command")
_STREAMED_FIELDS = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}
Pending = tuple[Json, bytes]
"""An event, and its frame if that can be sent as it came."""


def as_shown(reply: Json, decisions: list[Decision]) -> Json:
    shown = {id(each.call.item): each.shown for each in decisions}
    output = [shown.get(id(item), item) for item in sequence(reply.get("output"))]
    is_same = all(each.shown is each.call.item for each in decisions)
    return reply if is_same else reply | {"output": list(filter(None, output))}


class ResponseRelay:
    def __init__(self, caller: Caller, request: Json, *, resumed_after: int | None = None) -> None:
        self.passed: list[ProposedCall] = []
        self.is_resumable = resumed_after is not None
        self._seen_until = -1 if resumed_after is None else resumed_after
        self._caller, self._number, self._item_count = caller, 0, 0
        self._begun: Json = {}
        self._new_round()

    def _new_round(self) -> None:
        self._places: dict[int, int] = {}
        """For each item that is being shown, the upstream's index and the application's."""
        self._kept_back = defaultdict[int | None, list[Pending]](list)
        self._calls: dict[int, ProposedCall] = {}
        self._finished: dict[int, Json] = {}
        self._ending: Pending | None = None

    async def relay(self, reply: Reply, log: RoundLog, may_pass: MayPass | None = None) -> Json:
        self._new_round()
        is_first, begun = not self._begun, Json()
        await self._caller.start(200, (dict(reply.headers) | dict(EVENT_STREAM)).items())
        async for frame, data in reply.events():
            if data in ("", "[DONE]"):
                continue
            event = json_in(data)
            event.pop(REWRITTEN, None)  # The upstream may be another gateway.
            if not is_first:  # The application knows this round by the first one's id.
                frame = b""
            kind, response = text(event.get("type")), mapping(event.get("response"))
            if kind == "error" or kind.removeprefix("response.") in _ENDINGS:
                return self._end(event, frame, begun, log)
            if response:
                begun, shown = response, _without_calls(response)
                log.name(text(response.get("id")))
                log.add(event | {"response": log.labelled(response)})
                await log.note_if_in_background(response)
                if is_first:
                    self._begun, self.is_resumable = shown, self.is_resumable or log.is_in_background
                    await self._send(event | {"response": shown}, frame if shown == response else b"")
            elif (index := whole_number(event.get("output_index"))) is not None:
                await self._relay_part(index, (event, frame), log, may_pass)
            elif not kind.startswith(_PIECES_OF_CALLS) and "item" not in event:
                await self._send(event, frame, is_transient=kind == KEEPALIVE)
        raise GatewayError(502, "upstream_failed", "The upstream's stream closed before the response ended.")

    async def _relay_part(self, index: int, pending: Pending, log: RoundLog, may_pass: MayPass | None) -> None:
        event, item = pending[0], mapping(pending[0].get("item"))
        kind, call = text(event.get("type")), call_in(item)
        if kind in (ADDED, DONE):
            log.add(event)
        else:
            log.add_piece(index, event)
        if kind == DONE:
            log.drop_pieces(index)
            self._finished[index] = item
        if call:
            self._calls[index] = call
            is_held = self.is_resumable or not (may_pass and await may_pass(call))
        elif item:
            self._calls.pop(index, None)
            is_held = False
        else:
            is_of_call = index in self._calls or kind.startswith(_PIECES_OF_CALLS)
            # A call's last piece has all its arguments, and waits for the call to be committed.
            is_held = is_of_call and (index not in self._places or kind.endswith(".done"))
        self._kept_back[index].append(pending)
        if is_held:
            if kind == DONE:
                del self._kept_back[index]
            return
        if index not in self._places:
            self._places[index], self._item_count = self._item_count, self._item_count + 1
        for each, frame in self._kept_back.pop(index):
            await self._send(each | {"output_index": self._places[index]}, frame * (self._places[index] == index))
        if call and kind == DONE:
            self.passed.append(call)

    def _end(self, event: Json, frame: bytes, begun: Json, log: RoundLog) -> Json:
        """Keep the last event, and return the whole reply.

        That has every call that was streamed, though the last event may leave some out.
        """
        self._ending, failed = (event, frame), {"status": "failed", "error": event.get("error") or event}
        response = mapping(event.get("response")) or begun | failed
        log.name(text(response.get("id")))
        if log.response_id:
            log.add(event | ({"response": log.labelled(response)} if "response" in event else {}))
        finished = [self._finished[index] for index in sorted(self._finished)]
        output = output_of(response) or finished
        listed = list(map(call_in, output))
        return response | {"output": output + [item for item in finished if call_in(item) not in (None, *listed)]}

    async def replay(self, reply: Json) -> None:
        self._new_round()
        await self._caller.start(200, EVENT_STREAM)
        if not self._begun:
            self._begun = reply | {"status": "in_progress", "output": [], "usage": None, "error": None}
            await self._send({"type": "response.created", "response": self._begun})
        for item in output_of(_without_calls(reply)):
            await self._send_item(item)

    async def keep_alive(self) -> None:
        """Send an event that changes nothing. Codex does not count a comment as a sign of life."""
        await self._send({"type": "response.in_progress", "response": self._begun}, is_transient=True)

    async def finish(self, progress: Progress, decisions: list[Decision]) -> None:
        for decision in decisions:
            if decision.shown:
                await self._send_item(decision.shown)
        reply = as_shown(progress.reply or {}, decisions)
        earlier = [item for each in progress.earlier for item in output_of(_without_calls(each.reply))]
        event, frame = self._ending or ({"type": f"response.{reply.get('status') or 'completed'}"}, b"")
        if event["type"] != "error" and (earlier or reply is not progress.reply or not frame):
            # The SDKs refuse a stream whose id changes. An amendment leads from that id to the last round's.
            whole = reply | {"id": self._begun.get("id") if progress.earlier else reply.get("id")}
            event, frame = event | {"response": whole | {"output": earlier + output_of(reply)}}, b""
        await self._send(event, frame, is_transient=event["type"] == "error")
        await self._caller.end()

    async def fail(self, error: Json) -> None:
        """End the stream with an error.

        Some SDKs raise only on the first of these events, and Codex reads only the second.
        """
        raised = {"type": "error", "code": error.get("code"), "message": error.get("message"), "error": error}
        failed = {"type": "response.failed", "response": self._begun | {"status": "failed", "error": error}}
        for event in (raised, failed):
            await self._send(event, is_transient=True)
        await self._caller.end()

    async def _send_item(self, item: Json) -> None:
        for event in _events_of(item):
            await self._send(event | {"output_index": self._item_count})
        self._item_count += 1

    async def _send(self, event: Json, frame: bytes = b"", *, is_transient: bool = False) -> None:
        """Number an event and send it.

        `is_transient` if the event would not be there if the stream were relayed again.
        """
        if is_transient and self.is_resumable:
            number = max(self._number - 1, self._seen_until)
        else:
            number, self._number = self._number, self._number + 1
            if number <= self._seen_until:
                return
        if not frame or event.get("sequence_number", number) != number:
            data = exact_json.dumps(event | {"sequence_number": number, REWRITTEN: True})
            frame = f"event: {exact_json.dumps(event.get('type'))[1:-1]}\ndata: {data}\n\n".encode()
        await self._caller.write(frame)


def _without_calls(response: Json) -> Json:
    output = output_of(response)
    return response | {"output": [item for item in output if not call_in(item)]} if output else response


def _events_of(item: Json) -> Iterator[Json]:
    """Yield the events of a whole item, as the service would have streamed it."""
    place, begun = {"item_id": item.get("id")}, item | ({"status": "in_progress"} if "status" in item else {})
    if item.get("type") == "message":
        yield {"type": ADDED, "item": begun | {"content": []}}
        for index, part in enumerate(map(mapping, sequence(item.get("content")))):
            at, words = place | {"content_index": index}, text(part.get("text"))
            yield at | {"type": "response.content_part.added", "part": part | ({"text": ""} if words else {})}
            if words:
                yield at | {"type": "response.output_text.delta", "delta": words, "logprobs": []}
                yield at | {"type": "response.output_text.done", "text": words, "logprobs": []}
            yield at | {"type": "response.content_part.done", "part": part}
    elif streamed := _STREAMED_FIELDS.get(text(item.get("type"))):
        name, kind = streamed
        yield {"type": ADDED, "item": begun | {name: ""}}
        yield place | {"type": f"{kind}.delta", "delta": item.get(name)}
        yield place | {"type": f"{kind}.done", "name": item.get("name"), name: item.get(name)}
    else:
        yield {"type": ADDED, "item": begun}
    yield {"type": DONE, "item": item}
