"""A session's records as the log holds them."""

from itertools import islice
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, HttpResponse

from sessions.domain import exact_json
from sessions.domain.lenient import label
from sessions.domain.records import OWN_CHANNELS, Channel, Entry, full_address, short_address, split_address
from sessions.formats.registry import format_of
from sessions.log.reading import read_entries
from sessions.projections.aliases import joined_streams
from sessions.projections.models import Session
from sessions.web.access.middleware import ProjectRequest
from sessions.web.rendering import render
from sessions.web.sessions.selection import SHOWN_CHARACTERS
from sessions.web.sessions.session import find_session
from sessions.web.sessions.step_text import attachment

PAGE_SIZE = 200


def records(request: ProjectRequest, session_id: str) -> HttpResponse:
    session = find_session(request, session_id)
    streams = [session.stream, *joined_streams(session.project_id, session.key)]
    stream = next((each for each in streams if str(each.pk) == request.GET.get("stream")), session.stream)
    page = Paginator(range(stream.record_count), PAGE_SIZE).get_page(request.GET.get("page"))
    entries = islice(read_entries(stream, max(0, page.start_index() - 1)), PAGE_SIZE)
    context = {"session": session, "view": "log", "page": page, "lines": [_line(entry, session) for entry in entries]}
    return render(request, "sessions/log.html", context | {"streams": streams, "stream": stream})


def record(request: ProjectRequest, session_id: str, number: int) -> HttpResponse:
    session = find_session(request, session_id)
    stream_id, ordinal = split_address(full_address(max(number - 1, 0), session.stream_id))
    streams = [session.stream] if stream_id == session.stream_id else joined_streams(session.project_id, session.key)
    stream = next((each for each in streams if each.pk == stream_id and number), None)
    entry = next(read_entries(stream, ordinal), None) if stream and ordinal < stream.record_count else None
    if entry is None:
        raise Http404
    if "download" in request.GET:
        return attachment(exact_json.dumps(entry.record.body).encode(), f"record-{number}.json")
    text = exact_json.pretty(entry.record.body)
    context = {
        "session": session,
        "view": "log",
        "line": _line(entry, session),
        "text": text[:SHOWN_CHARACTERS],
        "length": len(text),
    }
    return render(request, "sessions/record.html#record" if request.htmx else "sessions/record.html", context)


def _line(entry: Entry, session: Session) -> dict[str, Any]:
    body = entry.record.body
    is_own = entry.origin.channel in OWN_CHANNELS
    gist = body.get("tool") or body.get("status") if is_own else format_of(entry.record).summary(body)
    return {
        "number": entry.ordinal + 1,
        "address": short_address(entry.address, session.stream_id) + 1,
        "type": label(body.get("object") or body.get("type")),
        "gist": label(gist, 120),
        "at": entry.observed_at,
        "stated": entry.record.at is not None,
        "origin": entry.origin,
        "is_action": entry.origin.channel == Channel.ACTION,
    }
