"""How much of a session Watchbill has. This is apart from whether what it has is intact."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Q

from sessions.connectors.models import Watch
from sessions.domain import notes
from sessions.domain.notes import NoteKind
from sessions.domain.times import maybe_datetime, seconds_between
from sessions.projections.models import Note, Session

AWAITED = {
    "usage": "token counts",
    "usage_revisions": "any revision of the token counts",
    "subagents": "subagents' work",
    "trace": "the trace",
}


@dataclass
class Gap:
    reason: str
    start: datetime | None
    end: datetime | None
    dropped: int | None

    @classmethod
    def of(cls, note: Note) -> "Gap":
        gap = note.facts_as(notes.Gap)
        return cls(gap.reason or "", maybe_datetime(gap.start), maybe_datetime(gap.end), gap.dropped)

    @property
    def seconds(self) -> float | None:
        return seconds_between(self.start, self.end)


@dataclass
class Completeness:
    live_turns: int
    root_turns: int
    traced_turns: int
    gaps: list[Gap]
    watch: Watch | None
    """Set if the project's connection has found the session."""

    @property
    def source(self) -> str:
        """Whether its turns came from the event stream, or only from what OpenAI saved."""
        if self.live_turns == self.root_turns and (self.live_turns or (self.watch and self.watch.streaming)):
            return "live"
        return "mixed" if self.live_turns else "backfilled"

    @property
    def awaiting(self) -> list[str]:
        return list(self.watch.awaiting) if self.watch and not self.watch.gone_at else []

    @property
    def awaiting_in_words(self) -> list[str]:
        return [AWAITED[name] for name in self.awaiting]

    @property
    def lost_in_words(self) -> list[str]:
        """What was still awaited when OpenAI stopped having the session."""
        return [AWAITED[name] for name in self.watch.awaiting] if self.watch and self.watch.gone_at else []


def completeness(session: Session) -> Completeness:
    roots = session.turns.filter(subagent_key="")
    counts = roots.aggregate(root_turns=Count("pk"), live_turns=Count("pk", filter=Q(streamed=True)))
    noted = (
        session.notes.filter(kind=NoteKind.GAP).order_by("at", "key") if session.may_have_notes(NoteKind.GAP) else ()
    )
    gaps = [Gap.of(note) for note in noted]
    watch = Watch.objects.filter(project=session.project_id, session_id=session.key).first()
    traced_turns = session.notes.filter(kind=NoteKind.TRACE).count() if session.may_have_notes(NoteKind.TRACE) else 0
    return Completeness(**counts, traced_turns=traced_turns, gaps=gaps, watch=watch)
