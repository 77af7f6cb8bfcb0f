"""A record between its capture and the log."""

from dataclasses import dataclass

from sessions.domain.records import Record


@dataclass(slots=True)
class Arrival:
    """A record on its way in. `session_id` is empty for an item that only its turn can place."""

    line: int
    session_id: str
    record: Record
    zone_assumed: bool = False
    takes_a_name: bool = False
    """It is of a response or a trace, and names no session, so a default session would join it to others."""
    warning: str = ""
    """Something that only the records around it show."""
