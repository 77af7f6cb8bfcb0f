"""When to read a turn again. Its usage arrives late, is revised, and can read null after it was known."""

from dataclasses import dataclass

from sessions.connectors.pace import Pace
from sessions.domain.exact_json import Json
from sessions.domain.facts import ENDED
from sessions.domain.lenient import whole_number
from sessions.formats.openai_common import read_usage


@dataclass
class OpenTurn:
    """What is known of a turn that may still change. It is kept between runs as JSON."""

    owner: str
    """The subagent whose turn it is, or empty for the root agent."""
    created_at: int
    ended_at: float | None = None
    completed: bool = False
    items_read: bool = False
    usage: list[int] | None = None
    changed_at: float = 0
    traced: bool = False

    def see(self, turn: Json, now: float, pace: Pace) -> None:
        just_ended = self.ended_at is None and turn.get("status") in ENDED
        if just_ended:
            self.ended_at = self.changed_at = min(now, whole_number(turn.get("completed_at"), 2**40) or now)
            self.completed = turn["status"] == "completed"
        usage = read_usage(turn.get("usage"))
        if usage and list(usage) != self.usage:
            long_over = just_ended and now - self.changed_at > pace.trace_patience
            self.usage, self.changed_at = list(usage), self.changed_at if long_over else now
            self.traced = False  # A trace gains its usage late too.

    def awaits_usage(self, now: float, pace: Pace) -> bool:
        # A turn that failed or was cancelled often never gets a count.
        patience = pace.settle if self.usage else pace.usage_patience if self.completed else pace.settle * 5
        return self.ended_at is not None and now - self.changed_at < patience

    def awaits_trace(self, now: float, pace: Pace) -> bool:
        return (
            self.ended_at is not None and not (self.owner or self.traced) and now - self.ended_at < pace.trace_patience
        )

    def next_read_in(self, now: float, pace: Pace) -> float:
        """Return the seconds until the turn is read again.

        Waiting as long again as nothing has changed doubles the interval each time.
        """
        quiet = now - self.changed_at
        until_settled = pace.settle - quiet if self.usage and quiet < pace.settle else quiet
        return max(pace.first_reread, min(quiet, until_settled))
