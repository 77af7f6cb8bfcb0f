"""How far a turn has got, from its events and, where some were missed, from what the service saved."""

from collections import OrderedDict
from copy import deepcopy
from typing import Any

from openai.lib.beta.agents import AgentTurnResult, AgentTurnResultError
from openai.types.beta.agent_session_message import AgentSessionMessage
from openai.types.beta.agents.sessions.turn import Turn

from watchbill_client._agent_session import AgentSession
from watchbill_client._records import ENDED

MAX_EVENT_IDS = 1024


class TurnProgress:
    def __init__(self, session: AgentSession) -> None:
        self._session = session
        self.earlier_turn: Turn | None = None
        """The latest turn before the input was sent, which must not be taken for this one."""
        self._turn: Turn | None = None
        self._messages: dict[str, tuple[int, AgentSessionMessage]] = {}
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._missed_events = self._session_failed = False
        self.over = False

    @property
    def ended(self) -> bool:
        """The turn has ended. It is `over` when the session can take input again, or never will."""
        return self._turn is not None and self._turn.status in ENDED

    def accept(self, event: Any) -> bool:
        """Return False for a repeat."""
        if event_id := getattr(event, "event_id", None):
            if event_id in self._seen:
                return False
            self._seen[event_id] = None
            if len(self._seen) > MAX_EVENT_IDS:
                self._seen.popitem(last=False)
        kind, turn_id = event.type.removeprefix("agent.session."), self._turn and self._turn.id
        begins = kind == "turn.created" and turn_id is None and event.turn.subagent_id is None
        ends = kind in ("turn.completed", "turn.failed", "turn.cancelled") and event.turn_id == turn_id
        if begins or ends:
            self._turn = deepcopy(event.turn)
        elif kind == "turn.item.done" and event.item.turn_id == turn_id and _is_answer(event.item):
            self._messages[event.item.id] = event.output_index or 0, _message(event.item)
        elif kind in ("idle", "failed", "expired", "budget_reached"):
            self.over = self._is_over(kind)
        return True

    async def catch_up(self, status: str, *, expecting_turn: bool) -> bool:
        """Return whether the turn is over, given the session's status as it was just read."""
        self._missed_events = True
        latest = await self._session.latest_turn()
        if self._turn and latest and latest.id != self._turn.id:
            self._turn = await self._session.turn(self._turn.id)
            return self.ended
        if latest and latest.id != (self.earlier_turn and self.earlier_turn.id):
            self._turn = latest
        return self._is_over(status) or (self._turn is None and status == "idle" and not expecting_turn)

    async def result(self) -> AgentTurnResult[Any]:
        if self._turn and self._missed_events:
            answers = filter(_is_answer, await self._session.items(self._turn.id))
            self._messages = {item.id: (place, _message(item)) for place, item in enumerate(answers)}
            self._missed_events = False
        status = "failed" if self._session_failed else self._turn and self._turn.status
        if self._turn and self.over and status == "completed":
            return AgentTurnResult(turn=self._turn, messages=self._ordered_messages())
        raise self.error(status if status in ("failed", "cancelled") else "incomplete")

    def error(self, reason: Any, required_actions: list[Any] | None = None) -> AgentTurnResultError:
        return AgentTurnResultError(
            reason,
            turn=self._turn,
            session_id=self._session.id,
            messages=self._ordered_messages(),
            required_actions=required_actions or [],
        )

    def interrupted_by(self, cause: Exception) -> AgentTurnResultError:
        if isinstance(cause, AgentTurnResultError):
            return cause
        error = self.error("observation_failed")
        error.__cause__ = cause
        return error

    def _is_over(self, status: str) -> bool:
        self._session_failed |= status == "failed"
        if status == "budget_reached":
            return self._turn is None or self.ended
        return status in ("failed", "expired") or (status == "idle" and self.ended)

    def _ordered_messages(self) -> list[AgentSessionMessage]:
        return [message for _, message in sorted(self._messages.values(), key=lambda pair: pair[0])]


def _is_answer(item: Any) -> bool:
    if item.type != "message" or item.role != "assistant":
        return False
    return bool(item.phase != "commentary" and item.status == "completed")


def _message(item: Any) -> AgentSessionMessage:
    return AgentSessionMessage.construct(**item.to_dict(warnings=False))
