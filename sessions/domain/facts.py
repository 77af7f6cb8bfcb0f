"""What a record says, in terms that no provider owns. A format turns each record into a few of these."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import NamedTuple

from sessions.domain.exact_json import Json

# Above this a count is not believable, and its cost would overflow a column.
MAX_TOKENS = 10**10


class Usage(NamedTuple):
    """Cached tokens are part of input, and reasoning tokens are part of output."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def less(self, other: "Usage") -> "Usage":
        read, cached, written, reasoning = (max(0, mine - theirs) for mine, theirs in zip(self, other, strict=True))
        return Usage(read, min(cached, read), written, min(reasoning, written))

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Stage(IntEnum):
    """A sighting from a later stage outranks one from an earlier stage, whenever each was made."""

    ANNOUNCED = 0
    UNDER_WAY = 1
    FINAL = 2


class NoteKind(StrEnum):
    ARTIFACT = "artifact"
    EVALUATION = "evaluation"
    ENVIRONMENT_FAILURE = "environment_failure"
    NOTICE = "notice"
    UNKNOWN = "unknown"
    APPROVAL = "approval"
    TRACE = "trace"
    GAP = "gap"
    CHECK = "check"
    FEE = "fee"
    BUDGET = "budget"


@dataclass(slots=True)
class Sighting:
    """One look at one thing. Times in `fields` are in microseconds, and a null field says nothing."""

    key: str
    fields: Json
    stage: Stage = Stage.UNDER_WAY
    progress: int = 0
    """Settles a tie between sightings made at the same time: the more advanced status wins."""
    as_of: int | None = field(default=None, kw_only=True)
    """When it was true, if the record itself says. That outranks when the record was observed."""


@dataclass(slots=True)
class SessionSeen(Sighting):
    """status, error, created_at, last_active_at, agent, environment, metadata, usage, required_actions."""


@dataclass(slots=True)
class TurnSeen(Sighting):
    """status, subagent_id, created_at, started_at, completed_at, error, usage, own_usage, cache_ttl, streamed.

    `task_id` names its task outright. One that `is_request` is a single model request, priced by its own model, tier
    and cache_writes. It continues the task of the turn that it `follows` if that one `awaits` the application.
    """


@dataclass(slots=True)
class SubagentSeen(Sighting):
    """status, name, parent_id, instructions, opened_at, closed_at, usage."""


@dataclass(slots=True)
class ItemSeen(Sighting):
    """The item's own JSON, which `steps.read_step` interprets."""

    streamed: bool = False
    """Whether the record's time is when this happened, rather than when someone later looked."""
    output_index: int | None = None
    turn_start: int | None = None
    """Set if this comes from a whole list of its turn's items, whose order then stands."""


@dataclass(slots=True)
class NoteSeen(Sighting):
    """Anything else worth showing on a session. `turn_id` in its fields ties it to a turn."""

    kind: NoteKind = NoteKind.NOTICE


@dataclass(slots=True)
class TextStreamed:
    """A piece of an item's text, or the whole of one part of it."""

    item_key: str
    part: int
    text: str
    whole: bool


Fact = Sighting | TextStreamed
