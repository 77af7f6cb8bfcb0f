"""A session's records as the log holds them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, HttpResponse

from sessions.domain import exact_json
from sessions.domain.lenient import label, mapping
from sessions.formats.openai_items import read_step
from sessions.log.models import Channel, Stream
from sessions.log.segments import Entry, read_entries
from sessions.projections.aliases import as_joined, joined_streams, place_of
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
    entries = islice(_entries(session, stream, max(0, page.start_index() - 1)), PAGE_SIZE)
    context = {"session": session, "view": "log", "page": page, "lines": [_line(entry) for entry in entries]}
    return render(request, "sessions/log.html", context | {"streams": streams, "stream": stream})


def _entries(session: Session, stream: Stream, start: int) -> Iterator[Entry]:
    return (
        read_entries(stream, start)
        if stream.pk == session.stream_id
        else as_joined(stream, read_entries(stream, start))
    )


def record(request: ProjectRequest, session_id: str, number: int) -> HttpResponse:
    session = find_session(request, session_id)
    stream, ordinal = place_of(session, number - 1)
    entry = next(_entries(session, stream, ordinal), None) if stream and ordinal < stream.record_count else None
    if entry is None:
        raise Http404
    if "download" in request.GET:
        return attachment(exact_json.dumps(entry.record.body).encode(), f"record-{number}.json")
    text = exact_json.pretty(entry.record.body)
    context = {
        "session": session,
        "view": "log",
        "line": _line(entry),
        "text": text[:SHOWN_CHARACTERS],
        "length": len(text),
    }
    return render(request, "sessions/record.html#record" if request.htmx else "sessions/record.html", context)


def _line(entry: Entry) -> dict[str, Any]:
    body = entry.record.body
    item = mapping(body.get("item")) or (
        body if "turn_id" in body and "event_id" not in body and "type" in body else {}
    )
    gist = (
        read_step(item).title
        if item
        else body.get("delta") or body.get("text") or body.get("tool") or body.get("status")
    )
    return {
        "number": entry.ordinal % 2**32 + 1,
        "address": entry.ordinal + 1,
        "type": label(body.get("object") or body.get("type")),
        "gist": label(gist, 120),
        "at": entry.observed_at,
        "stated": entry.record.at is not None,
        "origin": entry.origin,
        "is_act": entry.origin.channel == Channel.ACT,
    }
