"""How a session's agent and environment were configured, and the files that it left."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.utils.text import Truncator

from sessions.domain import exact_json
from sessions.domain.lenient import mapping
from sessions.domain.notes import Artifact, NoteKind
from sessions.web.access.middleware import ProjectRequest
from sessions.web.rendering import render
from sessions.web.sessions.selection import SHOWN_CHARACTERS
from sessions.web.sessions.session import find_session

ARTIFACTS_PER_PAGE = 100


class Shown(NamedTuple):
    text: str
    nested: bool


def setup(request: ProjectRequest, session_id: str) -> HttpResponse:
    session = find_session(request, session_id)
    artifacts = Paginator(session.notes.filter(kind=NoteKind.ARTIFACT).order_by("at", "key"), ARTIFACTS_PER_PAGE)
    page, facts = artifacts.get_page(request.GET.get("page")), session.facts
    context = {
        "session": session,
        "view": "configuration",
        "agent": list(_fields(session.row.agent_facts.settings or {"name": session.agent or None})),
        "environment": list(_fields(session.row.environment.settings)),
        "general": list(
            _fields({"status": facts.status, "error": facts.error, **dict(sorted((facts.settings or {}).items()))})
        ),
        "artifacts": page,
        "unarchived": any(not note.facts_as(Artifact).sha256 for note in page),
    }
    return render(request, "sessions/setup.html", context)


def _fields(settings: Any, within: str = "") -> Iterator[tuple[str, Shown]]:
    """Settings that are set. Those one level down are spelled out, and anything deeper is shown as JSON."""
    for name, value in mapping(settings).items():
        if isinstance(value, dict) and not within:
            yield from _fields(value, within=f"{name} ")
        elif value not in (None, [], {}):
            parts = value if isinstance(value, list) else [value]
            nested = any(isinstance(part, dict | list) for part in parts)
            text = exact_json.pretty(value) if nested else "\n".join(exact_json.leaves(value))
            yield within + name, Shown(Truncator(text).chars(SHOWN_CHARACTERS), nested)
