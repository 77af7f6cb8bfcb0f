"""A session's event stream as the application sees it. Events flow on while a call is held, and it follows them."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from approvals.models import ApprovalRequest, Status
from dashboard.config.outages import outage_behind
from dashboard.gateway.admission import Admitted
from dashboard.gateway.agents_gating import GatedEntry, SessionGate, call_id_of, with_actions
from dashboard.gateway.agents_sessions import keep_following, record
from dashboard.gateway.caller import Caller
from dashboard.gateway.database import query
from dashboard.gateway.recording import observed
from dashboard.gateway.revocation import require_unrevoked_key
from dashboard.gateway.services import Services
from dashboard.gateway.upstream_client import Event, json_in
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, mapping, sequence, text
from sessions.formats.openai_common import REWRITTEN

ADDED, REQUIRES_ACTION = "agent.session.turn.item.added", "agent.session.requires_action"
KEEP_ALIVE_SECONDS, RETRY_SECONDS = 5, 2
logger = logging.getLogger(__name__)


@dataclass
class _Held:
    entry: Json
    due: asyncio.Task[None]
    """It ends when the call is worth another look."""
    events: dict[str, Json] = field(default_factory=dict)
    """Those that are to be sent if it is released, by type."""


class SessionRelay:
    def __init__(self, services: Services, caller: Caller, admitted: Admitted, session_id: str) -> None:
        self._services, self._caller, self._admitted, self._session_id = services, caller, admitted, session_id
        self._gate = SessionGate(admitted, caller, session_id)
        self._held: dict[str, _Held] = {}
        self._hidden_items: set[str] = set()

    async def run(self, events: AsyncIterator[Event], session: Json) -> None:
        """Relay events until the stream ends.

        `session` was read after the stream opened. OpenAI will not announce again what it is waiting for.
        """
        reading = asyncio.ensure_future(anext(events, None))
        try:
            for action in map(mapping, sequence(session.get("required_actions"))):
                if await query(self._gate.is_kept_back, action):
                    self._hold_from_before(session, action)
            while True:
                awaited: list[asyncio.Future[Event | None] | asyncio.Task[None]] = [reading]
                awaited += (held.due for held in self._held.values())
                done, _ = await asyncio.wait(awaited, timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if not done:
                    await self._caller.write(b":\n\n")
                if reading in done:
                    if (event := reading.result()) is None:
                        return
                    await self.receive(event)
                    reading = asyncio.ensure_future(anext(events, None))
                for call_id in [call_id for call_id, held in self._held.items() if held.due.done()]:
                    await self._judge_again(call_id)
        finally:
            for task in (reading, *(held.due for held in self._held.values())):
                task.cancel()

    async def receive(self, received: Event) -> None:
        if received.data in ("", "[DONE]"):
            await self._caller.write(received.frame)
            return
        event = json_in(received.data)
        # Pieces of text add nothing to their item. The session's state is left to the follower, because a stream that
        # is read slowly would record an old state as the latest, and so withdraw requests that are still awaited.
        if not ("item_id" in event or "session" in event):
            await query(self._record, event)
        await self._pass(event, received.frame)

    async def fail(self, error: Json) -> None:
        await self._send(self._synthetic({"type": "error", "session_id": self._session_id, "error": error}))

    def _record(self, event: Json) -> None:
        record(self._admitted, self._session_id, observed(event))
        if "turn" in event:
            keep_following(self._admitted, self._session_id)
            require_unrevoked_key(self._admitted)

    async def _pass(self, event: Json, frame: bytes = b"") -> None:
        if item := mapping(event.get("item")):
            shown = await self._shown_item(event, item)
        elif sequence(mapping(event.get("session")).get("required_actions")):
            shown = await self._shown_session(event, event["session"])
        else:
            shown = None if identifier(event.get("item_id")) in self._hidden_items else event
        if shown is not None:
            await self._send(shown, frame if shown is event else b"")

    async def _shown_item(self, event: Json, item: Json) -> Json | None:
        if not call_id_of(item):
            return event
        is_pending = event.get("type") == ADDED or item.get("status") == "in_progress"
        shown = await self._judge(item, event, is_pending=is_pending)
        if shown is not item:  # Pieces of an edited call would be those of the original.
            self._hidden_items |= {identifier(item.get("id"))} - {""}
        return shown and (event if shown is item else self._synthetic(event | {"item": shown}))

    async def _shown_session(self, event: Json, session: Json) -> Json | None:
        actions = map(mapping, session["required_actions"])
        judged = [await self._judge(each, self._requiring(session, each), is_pending=True) for each in actions]
        if (shown := with_actions(session, judged)) is session:
            return event
        has_news = shown["required_actions"] or event.get("type") != REQUIRES_ACTION
        return self._synthetic(event | {"session": shown}) if has_news else None

    async def _judge(self, entry: Json, event: Json, *, is_pending: bool) -> Json | None:
        """Return the entry as it is shown, if it is.

        While the entry's call is held, `event` is kept for its release.
        """
        if (call_id := call_id_of(entry)) not in self._held:
            judged = await query(self._gate.judge, entry, is_pending=is_pending)
            if judged.impasse and is_pending:
                raise judged.impasse
            if not (judged.is_awaited and is_pending):
                return judged.shown
            self._held[call_id] = _Held(entry, asyncio.create_task(self._until_due(judged.request)))
        self._held[call_id].events[f"{event.get('type')} {entry.get('type')}"] = event
        return None

    def _hold_from_before(self, session: Json, action: Json) -> None:
        held = self._held[call_id_of(action)] = _Held(action, asyncio.create_task(asyncio.sleep(0)))
        if (kind := action.get("type")) == "function_call":  # The SDKs' tool handlers run on this event alone.
            item = action | {"id": action.get("call_id"), "status": "in_progress"}
            place = {"session_id": self._session_id, "turn_id": action.get("turn_id"), "output_index": None}
            held.events[f"{ADDED} {kind}"] = self._synthetic({"type": ADDED, "item": item} | place)
        held.events[f"{REQUIRES_ACTION} {kind}"] = self._requiring(session, action)

    async def _judge_again(self, call_id: str) -> None:
        held = self._held[call_id]
        try:
            judged = await query(self._gate.judge, held.entry, is_pending=True)
        except Exception as error:
            if not (outage := outage_behind(error)):
                raise
            logger.warning("A held call goes on waiting. %s.", outage.heading)
            judged = GatedEntry(None, is_awaited=True)
        if judged.impasse:
            raise judged.impasse
        if judged.is_awaited:
            held.due = asyncio.create_task(self._until_due(judged.request))
            return
        del self._held[call_id]
        for event in held.events.values() if judged.shown else ():
            await self._pass(event)

    async def _until_due(self, request: ApprovalRequest | None) -> None:
        if request is None or request.status != Status.PENDING:  # Nothing announces a thaw, or the database's return.
            await asyncio.sleep(RETRY_SECONDS)
            return
        with self._services.waiters.watch(request.project_id, request.id, Status.PENDING) as waiter:
            await waiter.changed.wait()

    def _requiring(self, session: Json, action: Json) -> Json:
        """Make a `requires_action` event.

        It has this action alone, as the application may have run the others that were listed beside it.
        """
        waiting = session | {"status": "requires_action", "required_actions": [action]}
        return self._synthetic({"type": REQUIRES_ACTION, "session": waiting})

    @staticmethod
    def _synthetic(event: Json) -> Json:
        """Mark an event as the gateway's, with a new id. An SDK or the log would otherwise take it for a repeat."""
        return event | {"event_id": f"evt_{secrets.token_hex(16)}", REWRITTEN: True}

    async def _send(self, event: Json, frame: bytes = b"") -> None:
        name = exact_json.dumps(text(event.get("type")))[1:-1]
        await self._caller.write(frame or f"event: {name}\ndata: {exact_json.dumps(event)}\n\n".encode())
