"""When a session last did something, which is not when its records arrived."""

from sessions.domain.records import Channel, Entry
from sessions.domain.rows import Session
from sessions.domain.times import SECOND, to_datetime

_FILES = (Channel.COMMAND, Channel.UPLOAD)
# Most events state no time. One that is posted this long after the last that did is taken to be from an old capture.
_MAX_WITHOUT_A_TIME = 24 * 3600 * SECOND


def note_activity(session: Session, entries: list[Entry]) -> None:
    """It keeps the latest of each kind of time, so that the order and the batches of the records do not matter."""
    for entry in entries:
        if entry.record.at is not None:
            session.last_stated = max(session.last_stated, entry.record.at)
        elif entry.origin.channel not in _FILES:
            session.last_posted = max(session.last_posted, entry.received_at)
    latest = max(session.last_stated, session.provider_clock)
    if not latest or not session.last_seen_at:
        session.last_active_at = session.last_seen_at
        return
    if session.last_posted - latest < _MAX_WITHOUT_A_TIME:
        latest = max(latest, session.last_posted)
    session.last_active_at = min(to_datetime(latest), session.last_seen_at)
