"""The session page: its tree or timeline, and the selected step."""

from collections import defaultdict
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import Q, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404

from sessions.domain.call_ids import with_results
from sessions.domain.facts import IN_CONVERSATION
from sessions.domain.lenient import identifier
from sessions.domain.notes import ApprovalStep, NoteKind
from sessions.domain.rows import AGENTS_API, MODEL_APIS, WENT_WRONG, Verdict
from sessions.domain.steps import Outcome
from sessions.projections.aliases import session_named
from sessions.projections.edits import Edits, approval_notes
from sessions.projections.family import ROOT, Family
from sessions.projections.models import Item, Note, Session, Task
from sessions.web.access.middleware import ProjectRequest
from sessions.web.findings.page import open_ones_first
from sessions.web.rendering import render
from sessions.web.sessions.folds import Spans, open_folds
from sessions.web.sessions.outline import WINDOW, Outline, outlines, window_from
from sessions.web.sessions.selection import Selection, select, shown_blocks
from sessions.web.sessions.timings import timing_of

TASKS_PER_PAGE = 50
TASKS_OPEN_AT_FIRST = 4
_NOTICES = (NoteKind.NOTICE, NoteKind.UNKNOWN, NoteKind.ENVIRONMENT_FAILURE, NoteKind.BUDGET)


def find_session(request: ProjectRequest, session_id: str) -> Session:
    return get_object_or_404(session_named(request.project, session_id))


def page_of_tasks(tasks: QuerySet[Task], number: str | int | None) -> Page[Task]:
    return Paginator(tasks.order_by("dated_at", "key"), TASKS_PER_PAGE).get_page(number)


def tree(request: ProjectRequest, session_id: str, view: str = "tree") -> HttpResponse:
    session = find_session(request, session_id)
    selection = select(session, request.GET)
    context = {"session": session, "view": view, "selection": selection, **_approval_context(session)}
    if request.htmx.target == "detail":
        shown = outlines([selection.task] if selection.task and not selection.item else [])
        return render(request, "sessions/detail.html", context | _detail(selection, shown))

    tasks = session.tasks.filter(turn_count__gt=0)
    page = page_of_tasks(tasks, request.GET.get("page") or page_holding(tasks, selection.task))
    folds = open_folds(request)
    if folds is None:
        opened = [task for index, task in enumerate(page) if index < TASKS_OPEN_AT_FIRST or task == selection.task]
    else:
        # A task that the reader's page does not have yet arrives unfolded.
        opened = [task for task in page if folds.get(task.key, True)]
    shown = outlines([*opened, *filter(None, [selection.task])])
    context |= {
        "page": page,
        "tasks": [
            _task_row(task, number, shown[task.key] if task in opened else None, selection, folds)
            for number, task in enumerate(page, page.start_index())
        ],
        "troubles": _troubles(session, tasks),
        "work_missing": any(outline.uncaptured for outline in shown.values()) or _lacks_subagent_work(session),
        "usage_missing": session.runtime == AGENTS_API
        and not session.erased_at
        and tasks.filter(usage_complete=False).exclude(verdict=Verdict.UNFINISHED).exists(),
        "findings": _first_page(open_ones_first(session.findings.select_related("session__project"))),
        "unseen_predecessors": session.turns.exclude(follows__in=["", IN_CONVERSATION])
        .exclude(follows__in=session.turns.values("key"))
        .count()
        if session.runtime in MODEL_APIS
        else 0,
        "notices": _first_page(session.notes.filter(kind__in=_NOTICES).order_by("at", "key")),
        "loose_items": _first_page(session.items.filter(turn=None).order_by(*Item.ORDER)),
        "loose_subagents": None if page.paginator.count else _first_page(session.subagents.order_by("key")),
    }
    return render(request, "sessions/tree.html", context | _detail(selection, shown))


def branch(request: ProjectRequest, session_id: str) -> HttpResponse:
    """The rows of a task or subagent that has just been unfolded, or more of them."""
    session = find_session(request, session_id)
    task = get_object_or_404(session.tasks, key=identifier(request.GET.get("task")))
    outline, owner = outlines([task])[task.key], identifier(request.GET.get("subagent"))
    start = request.GET.get("start", "0")
    if not (start.isdecimal() and len(start) < 10) or (owner != ROOT and owner not in outline.branches):
        raise Http404
    # A run of rows that replaces "later" must not offer the earlier rows again, nor the other way round.
    rows = [
        row for row in outline.rows(owner, {owner: window_from(int(start))}) if row.kind != request.GET.get("without")
    ]
    context = {"session": session, "task": task, "outline": outline, "rows": rows, **_approval_context(session)}
    return render(request, "sessions/rows.html", context)


def _troubles(session: Session, tasks: QuerySet[Task]) -> list[tuple[Task, Task | None, int]]:
    """For each way of going wrong: the first task that did, and the last and the number of the others."""
    found = []
    for verdict, count in session.task_verdicts.items():
        alike = tasks.filter(verdict=verdict).order_by("dated_at", "key")
        if verdict in WENT_WRONG and (first := alike.first()) and first.reasons:
            found.append((first, alike.last() if count > 1 else None, count - 1))
    return found


def _first_page(rows: QuerySet[Any]) -> Page[Any]:
    return Paginator(rows, WINDOW).page(1)


def _lacks_subagent_work(session: Session) -> bool:
    """Looks at the whole session, since most of its tasks may be folded or on other pages."""
    with_work = session.turns.exclude(subagent_key="").filter(item_count__gt=0).values("subagent_key").distinct()
    started = session.items.filter(kind="delegation", outcome=Outcome.OK).count()
    return session.runtime == AGENTS_API and (
        started > with_work.count() or session.subagents.exclude(key__in=with_work).exists()
    )


def page_holding(tasks: QuerySet[Task], task: Task | None) -> int:
    if task is None:
        return 1
    before = Q(dated_at__lt=task.dated_at) | Q(dated_at=task.dated_at, key__lt=task.key)
    return tasks.filter(before).count() // TASKS_PER_PAGE + 1


def _task_row(
    task: Task, number: int, outline: Outline | None, selection: Selection, folds: dict[str, Spans] | None
) -> dict[str, Any]:
    spans = (folds or {}).get(task.key)
    reveal = (selection.item or selection.subagent) if task == selection.task and not spans else None
    rows = outline.rows(spans=spans, reveal=reveal) if outline else []
    return {"task": task, "number": number, "outline": outline, "rows": rows}


def _detail(selection: Selection, shown: dict[str, Outline]) -> dict[str, Any]:
    task, item, subagent = selection.task, selection.item, selection.subagent
    if item:
        reasons = [reason for reason in (task.reasons if task else []) if reason["item_id"] == item.key]
        trace = task.session.notes.filter(kind=NoteKind.TRACE, key=task.key).first() if task else None
        shown_item = {"item": item, "blocks": shown_blocks(item), "reasons": reasons, "timing": timing_of(item, trace)}
        if item.kind == "command" and item.call_id:
            namesakes = item.session.items.filter(call_id=item.call_id).select_related("turn").order_by(*Item.ORDER)
            result = dict(with_results(namesakes)).get(item)
            shown_item |= {"result": result, "result_blocks": shown_blocks(result) if result else []}
        if item.turn and item.turn.subagent_key:
            family = Family(item.session, [item.turn])
            shown_item["lineage"] = [family.subagents[key] for key in family.lineage(item.turn.subagent_key)]
        return shown_item | {"item_findings": item.session.findings.filter(item_key=item.key)}
    if subagent:
        return {"subagent": subagent, "branch": shown[task.key].branches.get(subagent.key) if task else None}
    if task:
        evaluations = task.session.notes.filter(kind=NoteKind.EVALUATION, turn_key=task.key).order_by("at")
        charges = task.charges.select_related("rate").order_by("pk")
        checks = task.session.notes.filter(kind=NoteKind.CHECK, task_key=task.key).order_by("at", "key")
        return {
            "charges": charges,
            "evaluations": evaluations,
            "checks": _first_page(checks) if task.checked else None,
            "selected_outline": shown[task.key],
        }
    return {}


def _approval_context(session: Session) -> dict[str, Any]:
    """Each request's steps, as the log has them, by the call that it is about."""
    steps: defaultdict[str, list[Note]] = defaultdict(list)
    for note in (notes := approval_notes(session.project_id, [session.pk])):
        note.session = session if note.session_id == session.pk else note.session
        steps[note.call_id].append(note)
    by_item = {each.facts_as(ApprovalStep).item_id: history for history in steps.values() for each in history}
    # A template's `approvals.values` would find a call with that id before the method.
    return {"approvals": {**steps, **by_item}, "approval_histories": list(steps.values()), "edits": Edits(notes)}
