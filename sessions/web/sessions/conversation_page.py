"""The Conversation tab, and the choice of the tab that a session opens with."""

from django.http import HttpResponse
from django.urls import reverse

from sessions.domain.rows import Verdict
from sessions.projections.models import Session
from sessions.web.access.middleware import ProjectRequest
from sessions.web.rendering import render
from sessions.web.sessions.context_chart import context_chart
from sessions.web.sessions.conversation import MESSAGE_KINDS, Exchange, Work, exchanges
from sessions.web.sessions.folds import Spans, open_folds
from sessions.web.sessions.outline import WINDOW, Row, outlines
from sessions.web.sessions.selection import Selection, select
from sessions.web.sessions.session import (
    detail_of,
    find_session,
    page_holding,
    page_of_tasks,
    step_context,
    tree,
    what_to_know,
)

TASKS_PER_PAGE = 20
_FOR_THE_TREE = {"step", "task", "subagent", "turn", "q"}


def opening(request: ProjectRequest, session_id: str) -> HttpResponse:
    """The conversation, unless there is none, or the address asks for a place in the tree."""
    in_tree = request.GET.keys() & _FOR_THE_TREE or "X-Folds" in request.headers
    if in_tree or not _has_messages(session := find_session(request, session_id)):
        return tree(request, session_id)
    return _conversation(request, session)


def conversation(request: ProjectRequest, session_id: str) -> HttpResponse:
    return _conversation(request, find_session(request, session_id))


def _conversation(request: ProjectRequest, session: Session) -> HttpResponse:
    if request.htmx.target == "detail":
        return tree(request, session.key, "conversation")
    selection, tasks = select(session, request.GET), session.tasks.filter(turn_count__gt=0)
    number = request.GET.get("page") or page_holding(tasks, selection.task, TASKS_PER_PAGE)
    page = page_of_tasks(tasks, number, TASKS_PER_PAGE)
    shown = outlines(list(dict.fromkeys([*page, *filter(None, [selection.task])])))
    context = step_context(session)
    found, folds = exchanges([shown[task.key] for task in page], context["approvals"]), open_folds(request)
    for exchange in found:
        exchange.comments = [each for each in context["comments"] if each.task_key == exchange.task.key]
        for work in exchange.works:
            work.rows = _rows_on_show(work, exchange, selection, folds)
    context |= {
        "session": session,
        "view": "conversation",
        "own_path": reverse("session-conversation", args=[request.project.slug, session.key]),
        "selection": selection,
        "page": page,
        "exchanges": found,
        "chart": context_chart(turn for each in found for turn in each.turns),
        "stray_comments": [each for each in context["comments"] if not each.task_key],
        "loose_count": session.items.filter(turn=None).count(),
    }
    context |= what_to_know(session, tasks, shown) | detail_of(selection, shown)
    return render(request, "sessions/conversation.html", context)


def _has_messages(session: Session) -> bool:
    return session.items.filter(kind__in=MESSAGE_KINDS, turn__isnull=False).exists()


def _rows_on_show(work: Work, exchange: Exchange, selection: Selection, folds: dict[str, Spans] | None) -> list[Row]:
    """A fold is as its reader left it. A new one is open if it holds the selected step, or is where the agent is."""
    outline, spans = exchange.outline, (folds or {}).get(work.key)
    reveal = (selection.item or selection.subagent) if exchange.task == selection.task else None
    place = outline.place_among(work.entries, reveal)
    is_current = exchange.task.verdict == Verdict.UNFINISHED and outline.under_way and work is exchange.parts[-1]
    if not (spans if spans is not None else place is not None or is_current or work.waiting):
        return []
    start = max(0, len(work.entries) - WINDOW) if is_current else 0
    if place is not None and not start <= place < start + WINDOW:
        start = place - place % WINDOW
    return outline.rows_among(work.entries, start, spans or {}, None if spans else reveal)
