"""The page that shows the administration stream."""

from itertools import islice

from django.core.paginator import Paginator
from django.http import HttpResponse

from sessions.access.models import Role
from sessions.domain.details import with_names
from sessions.domain.records import Entry
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.display import actor_name
from sessions.web.rendering import render

ACTIONS_PER_PAGE = 100
MAX_UNFOLDED_LENGTH = 120


@requires(Role.AUDITOR, Role.ADMIN)
def activity(request: ProjectRequest) -> HttpResponse:
    stream = request.project.streams.get(name=Stream.ADMINISTRATION)
    page = Paginator(range(stream.record_count)[::-1], ACTIONS_PER_PAGE).get_page(request.GET.get("page"))
    entries = list(islice(read_entries(stream, page[len(page) - 1]), len(page)))
    return render(
        request, "audit/activity.html", {"page": page, "actions": [_described(each) for each in entries[::-1]]}
    )


def _described(entry: Entry) -> dict[str, object]:
    details = {name: value for name, value in entry.record.body.items() if name != "type" and value not in (None, "")}
    details |= {"key": str(details["key"]).removeprefix("key:")} if "key" in details else {}
    details |= {"proposed_by": actor_name(details["proposed_by"])} if "proposed_by" in details else {}
    details |= {"approved_by": list(map(actor_name, details["approved_by"]))} if "approved_by" in details else {}
    shown = [(name, *_shown(value)) for name, value in details.items()]
    return {"entry": entry, "what": entry.record.body["type"].replace(".", ": "), "details": shown}


def _shown(value: object) -> tuple[str, bool]:
    """Return a value's text, and whether that is folded away. A folded one has a line for each of its parts."""
    folded = len(text := with_names(value)) > MAX_UNFOLDED_LENGTH or "\n" in text
    if folded and isinstance(value, dict):
        text = "\n".join(f"{name}: {with_names(each)}" for name, each in value.items())
    elif folded and isinstance(value, list):
        text = "\n".join(map(with_names, value))
    return text, folded
