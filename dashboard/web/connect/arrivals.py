"""The sessions that have lately come by a route, which show that it is set up."""

from dashboard.web.connect.routes import Route
from sessions.access.models import ApiKey, Project
from sessions.domain.records import OWN_CHANNELS
from sessions.infrastructure.plans import in_project
from sessions.log.models import Segment
from sessions.projections.models import Session

SESSIONS_SHOWN = 5
SEGMENTS_SEARCHED = 2000
"""No index finds segments by their sender, so only the store's newest are read."""


def latest_arrivals(project: Project, route: Route, key: ApiKey | None) -> list[Session]:
    """Return the newest sessions that came by a route.

    With a key, only what it sent, so that a busy project's other sessions prove nothing.
    """
    newest = Segment.objects.order_by("-pk").values_list("stream_id", "channel", "actor")[:SEGMENTS_SEARCHED]
    stream_ids = dict.fromkeys(stream_id for stream_id, *origin in newest if _came_by(route, key, *origin))
    ours = Session.objects.filter(in_project(project.pk))
    sessions = ours.filter(stream_id__in=stream_ids, erased_at=None, last_seen_at__isnull=False)
    if route.runtime and not key:
        sessions = sessions.filter(runtime=route.runtime)
    found = dict(sessions.values_list("stream_id", "pk"))
    shown = [found[stream_id] for stream_id in stream_ids if stream_id in found][:SESSIONS_SHOWN]
    return sorted(ours.filter(pk__in=shown), key=lambda session: shown.index(session.pk))


def _came_by(route: Route, key: ApiKey | None, channel: str, actor: str) -> bool:
    if channel in OWN_CHANNELS:
        return False
    return actor == key.actor if key else channel in route.channels or not route.channels
