"""The session page: its tree or timeline, and the selected step."""

from collections import defaultdict
from functools import cache
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import Q, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404

from sessions.domain.facts import IN_CONVERSATION
from sessions.domain.lenient import identifier
from sessions.domain.notes import ApprovalStep, NoteKind
from sessions.domain.rows import AGENTS_API, MODEL_APIS, WENT_WRONG, Verdict
from sessions.domain.steps import Outcome
from sessions.projections.aliases import session_named
from sessions.projections.comments import comments_on
from sessions.projections.contents import with_content
from sessions.projections.edits import Edits, approval_notes
from sessions.projections.family import ROOT, Family
from sessions.projections.findings.risks import with_risks
from sessions.projections.models import Item, Note, Session, Task
from sessions.web.access.middleware import ProjectRequest
from sessions.web.findings.banner import findings_banner
from sessions.web.rendering import render
from sessions.web.sessions.folds import Spans, open_folds
from sessions.web.sessions.outline import WINDOW, Outline, outlines, window_from
from sessions.web.sessions.selection import Selection, select, shown_blocks
from sessions.web.sessions.step_parts import outcome_of, whole_step
from sessions.web.sessions.timings import timing_of

TASKS_PER_PAGE = 50
TASKS_OPEN_AT_FIRST = 4
_NOTICES = (NoteKind.NOTICE, NoteKind.UNKNOWN, NoteKind.ENVIRONMENT_FAILURE, NoteKind.BUDGET)


def find_session(request: ProjectRequest, session_id: str) -> Session:
    return get_object_or_404(session_named(request.project, session_id))


def page_of_tasks(tasks: QuerySet[Task], number: str | int | None, size: int = TASKS_PER_PAGE) -> Page[Task]:
    return Paginator(tasks.order_by("dated_at", "key"), size).get_page(number)


def tree(request: ProjectRequest, session_id: str, view: str = "tree") -> HttpResponse:
    session = find_session(request, session_id)
    selection = select(session, request.GET)
    context = {"session": session, "view": view, "selection": selection, **step_context(session)}
    if request.htmx.target == "detail":
        shown = outlines([selection.task] if selection.task and not selection.item else [])
        return render(request, "sessions/detail.html", context | detail_of(selection, shown))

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
        "loose_items": _first_page(session.items.filter(turn=None).order_by(*Item.ORDER)),
        "loose_subagents": None if page.paginator.count else _first_page(session.subagents.order_by("key")),
    }
    return render(
        request, "sessions/tree.html", context | what_to_know(session, tasks, shown) | detail_of(selection, shown)
    )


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
    context = {"session": session, "task": task, "outline": outline, "rows": rows, **step_context(session)}
    return render(request, "sessions/rows.html", context)


def what_to_know(session: Session, tasks: QuerySet[Task], shown: dict[str, Outline]) -> dict[str, Any]:
    """What any reading of the session must tell: failures, findings, gaps and other events."""
    return {
        "notices": _first_page(session.notes.filter(kind__in=_NOTICES).order_by("at", "key"))
        if session.may_have_notes(*_NOTICES)
        else None,
        "troubles": _troubles(session, tasks),
        "work_missing": any(outline.uncaptured for outline in shown.values()) or _lacks_subagent_work(session),
        "usage_missing": session.runtime == AGENTS_API
        and not session.erased_at
        and tasks.filter(usage_complete=False).exclude(verdict=Verdict.UNFINISHED).exists(),
        "findings": findings_banner(session),
        "unseen_predecessors": session.turns.exclude(follows__in=["", IN_CONVERSATION])
        .exclude(follows__in=session.turns.values("key"))
        .count()
        if session.runtime in MODEL_APIS
        else 0,
    }


def _without_a_step(session: Session, histories: list[list[Note]]) -> list[list[Note]]:
    """The approvals whose calls are not in the capture. The others are shown with their calls."""
    names = [{each[0].call_id, each[0].facts_as(ApprovalStep).item_id or ""} - {""} for each in histories]
    asked = set[str]().union(*names)
    calls = session.items.filter(Q(call_id__in=asked) | Q(key__in=asked, call_id="")).exclude(kind="result")
    captured = {call_id or key for call_id, key in calls.values_list("call_id", "key")}
    return [history for history, each in zip(histories, names, strict=True) if not each & captured]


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
    if session.runtime != AGENTS_API:
        return False
    with_work = session.turns.exclude(subagent_key="").filter(item_count__gt=0).values_list("subagent_key", flat=True)
    worked, started = set(with_work.distinct()), session.items.filter(kind="delegation", outcome=Outcome.OK).count()
    return started > len(worked) or not worked.issuperset(session.subagents.values_list("key", flat=True))


def page_holding(tasks: QuerySet[Task], task: Task | None, size: int = TASKS_PER_PAGE) -> int:
    if task is None or task.session.task_count < size:
        return 1
    before = Q(dated_at__lt=task.dated_at) | Q(dated_at=task.dated_at, key__lt=task.key)
    return tasks.filter(before).count() // size + 1


def _task_row(
    task: Task, number: int, outline: Outline | None, selection: Selection, folds: dict[str, Spans] | None
) -> dict[str, Any]:
    spans = (folds or {}).get(task.key)
    reveal = (selection.item or selection.subagent) if task == selection.task and not spans else None
    rows = outline.rows(spans=spans, reveal=reveal) if outline else []
    return {"task": task, "number": number, "outline": outline, "rows": rows}


def detail_of(selection: Selection, shown: dict[str, Outline]) -> dict[str, Any]:
    task, item, subagent = selection.task, selection.item, selection.subagent
    if item:
        item, parts = whole_step(item)
        keys, results = [each.key for each in (item, *parts)], [each for each in parts if each.kind == "result"]
        traced = task and task.session.may_have_notes(NoteKind.TRACE)
        trace = task.session.notes.filter(kind=NoteKind.TRACE, key=task.key).first() if task and traced else None
        shown_item = {
            "item": item,
            "step_keys": keys,
            "outcome": outcome_of(item, parts),
            "blocks": shown_blocks(item),
            "parts": [(each, shown_blocks(each)) for each in with_content(parts)],
            "result": results[-1] if results else None,
            "reasons": [reason for reason in (task.reasons if task else []) if reason["item_id"] in keys],
            "timing": timing_of(item, trace, parts),
        }
        if item.turn and item.turn.subagent_key:
            family = Family(item.session, [item.turn])
            shown_item["lineage"] = [family.subagents[key] for key in family.lineage(item.turn.subagent_key)]
        found = item.session.findings.filter(item_key__in=keys)
        return shown_item | {"item_findings": with_risks(item.session.project, found)}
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


def step_context(session: Session) -> dict[str, Any]:
    """Each request's steps, as the log has them, by the call that it is about, and the notes that people left."""
    steps: defaultdict[str, list[Note]] = defaultdict(list)
    for note in (notes := approval_notes(session.project_id, [session.pk])):
        note.session = session if note.session_id == session.pk else note.session
        steps[note.call_id].append(note)
    by_item = {each.facts_as(ApprovalStep).item_id: history for history in steps.values() for each in history}
    comments = comments_on([session.pk]) if session.may_have_notes(NoteKind.COMMENT) else []
    # A template's `approvals.values` would find a call with that id before the method.
    return {
        "approvals": {**steps, **by_item},
        "approval_histories": list(steps.values()),
        "stepless_approvals": cache(lambda: _without_a_step(session, list(steps.values()))),
        "edits": Edits(notes),
        "comments": comments,
        "commented": {each.item_key for each in comments},
    }
