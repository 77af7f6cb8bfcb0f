"""Legal holds, and the record's own part of an erasure."""

import shutil
from functools import partial
from itertools import chain

from django.db import connection, transaction
from django.utils import timezone

from sessions.connectors.archiving import archive_path
from sessions.domain.exact_json import Json
from sessions.domain.times import to_micros
from sessions.domain.tombstones import remains_of
from sessions.formats.envelopes import Record
from sessions.infrastructure.errors import Conflict, Refused
from sessions.infrastructure.live import announce
from sessions.ingest.redaction import Redactor
from sessions.ingest.storing import record_action
from sessions.log.models import Channel, Stream
from sessions.log.segments import Origin, append, lock_streams, log_administration, read_actions
from sessions.outbox.alerts import erase_alerts
from sessions.projections.aliases import as_joined, joined_streams
from sessions.projections.costs.book import PriceBook
from sessions.projections.models import Session
from sessions.projections.projector import rebuild_session
from sessions.projections.search.index import compact_index


@transaction.atomic
def set_hold(session: Session, reason: str, *, held: bool, by: str) -> None:
    action = "hold.placed" if held else "hold.released"
    record_action(session.project, session.key, {"type": action, "reason": checked_reason(session, reason)}, by=by)
    log_administration(session.project, action, by=by, session=session.key, reason=checked_reason(session, reason))


def checked_reason(session: Session, reason: str) -> str:
    if not reason.strip():
        raise Refused("Give a reason. It stays in the log.")
    return str(Redactor(session.project).mask(reason.strip()[:2000]))


def require_no_hold(session: Session) -> None:
    session.refresh_from_db()
    session.project.refresh_from_db()
    if session.held or session.project.legal_hold:
        raise Conflict(f"{'This session' if session.held else 'The whole project'} is under a legal hold.")


def erase_record(session: Session, reason: str, *, by: str) -> None:
    """Drop every body in the session's stream, leave a tombstone, and derive the session again from that alone."""
    project = session.project
    joined = joined_streams(project.pk, session.key)
    locked = lock_streams(project, [session.stream.name, *(each.name for each in joined)])
    stream = locked.pop(session.stream.name)
    acts = chain(*(as_joined(each, read_actions(each)) for each in joined), read_actions(stream))
    remains = remains_of(Session.objects.get(pk=session.pk), acts)
    for each in locked.values():
        _bury(each, {"session": {}, "tasks": [], "acts": []}, reason, by)
    _bury(stream, remains, reason, by)
    rebuild_session(stream, PriceBook())
    project.watches.filter(session_id=session.key).update(problem="")
    project.outbox.filter(session_id=session.key, kind="archive").delete()
    project.uploads.filter(report__icontains=f'"{session.key}"').delete()
    erase_alerts(project, session.key)
    log_administration(project, "session.erased", by=by, session=session.key, reason=reason)
    transaction.on_commit(partial(shutil.rmtree, archive_path(project, session.key, "-").parent, ignore_errors=True))
    announce(project.pk, "sessions", "findings", "approvals", f"session/{session.key}")


def _bury(stream: Stream, remains: Json, reason: str, by: str) -> None:
    tombstone = {"type": "session.erased", "reason": reason, "segments": [0, stream.length - 1], **remains}
    stream.segments.update(body=None, salt=None)
    stream.tails = {}
    append(stream, [Record(tombstone, to_micros(timezone.now()))], Origin(Channel.ERASURE, by))


def scrub_free_space() -> None:
    """After erasures commit. SQLite would otherwise keep old words in its index and old pages in its journal."""
    if connection.vendor == "sqlite":
        compact_index()
        if not connection.in_atomic_block:
            connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
