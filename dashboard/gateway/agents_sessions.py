"""Record a session of the Agents API, and have it followed. These run on a database thread.

Its stream has no token counts and none of its subagents' work, so the follower reads it with the upstream's key.
"""

import secrets

from django.db import transaction
from django.utils import timezone

from dashboard.gateway.admission import Admitted
from dashboard.gateway.errors import session_erased, unreadable_reply
from dashboard.gateway.recording import Observed
from dashboard.gateway.upstreams import connect_upstream
from sessions.connectors.leases import request_read
from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, text
from sessions.domain.records import SESSION_ID, Channel, Origin, Record
from sessions.formats import agents_api, reports
from sessions.ingest.storing import ingest
from sessions.projections.aliases import is_erased


def is_followed(admitted: Admitted, session_id: str) -> bool:
    project = admitted.project
    is_watched = project.watches.filter(session_id=session_id, upstream=admitted.upstream.name).exists()
    return is_watched and project.sessions.filter(key=session_id).exists()


@transaction.atomic
def start_following(admitted: Admitted, snapshot: Observed) -> str:
    """Record a session, and have the follower read it.

    `snapshot` is timed from before it was asked for, so that it cannot outrank what came meanwhile.
    """
    if not SESSION_ID.fullmatch(session_id := agents_api.session_of(snapshot[1])):
        raise unreadable_reply("The upstream's reply names no session")
    connect_upstream(admitted.upstream)
    request_read(admitted.project.pk, session_id)
    admitted.project.watches.filter(session_id=session_id).update(upstream=admitted.upstream.name)
    record(admitted, session_id, snapshot)  # Last, since the policy may answer what it waits for at once.
    return session_id


def keep_following(admitted: Admitted, session_id: str) -> None:
    """Wake the follower for a session that is seen running, since nothing lists an upstream's sessions."""
    resting = admitted.project.watches.filter(session_id=session_id, active=False)
    if resting.exists():
        resting.update(active=True, due_at=timezone.now())


def record(admitted: Admitted, session_id: str, seen: Observed) -> None:
    """Store one record. An erased session takes no more records."""
    at, body = seen
    format = reports.FORMAT if body.get("type") == reports.INPUT else agents_api.FORMAT
    batch = {session_id: [Record(body, at, format=format.name)]}
    ingest(admitted.project, batch, Origin(Channel.GATEWAY, admitted.key.actor))


def require_continuable(admitted: Admitted, session_id: str) -> None:
    if is_erased(admitted.project, session_id):
        raise session_erased(session_id)


def input_record(admitted: Admitted, events: list[Json], *, gives_work: bool) -> Json:
    """Make the record of an input.

    Messages and results come back as items, and an answer to a sign-in holds credentials, so neither is copied.
    """
    outlines = [
        {name: text(event.get(name)) for name in ("type", "call_id", "request_id") if name in event}
        | ({"decision": text(said["decision"])} if "decision" in (said := mapping(event.get("response"))) else {})
        for event in events
    ]
    sender = {"key_name": admitted.key.name, "requested_by": admitted.requested_by, "metadata": admitted.metadata}
    about = {"type": reports.INPUT, "event_id": f"wb_input_{secrets.token_hex(12)}", "events": outlines}
    return about | (sender if gives_work else {})
