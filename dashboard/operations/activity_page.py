"""The page that shows the administration stream."""

from itertools import islice

from django.core.paginator import Paginator
from django.http import HttpResponse

from sessions.access.models import Role
from sessions.domain import exact_json
from sessions.domain.records import Entry
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render

ACTIONS_PER_PAGE = 100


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
    texts = {name: ", ".join(exact_json.leaves(value)) or "none" for name, value in details.items()}
    texts |= {"key": texts["key"].removeprefix("key:")} if "key" in texts else {}
    return {"entry": entry, "what": entry.record.body["type"].replace(".", ": "), "details": list(texts.items())}
