"""A page of the API's rows. There is a row for each task or session, so those are added up only for the page."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from django.db import connection
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Collate

from dashboard.costs.spending import Row
from dashboard.figures.scope import Scope
from sessions.projections.models import Session
from sessions.web.paging import Paging

Each = TypeVar("Each")
_MANY_TASKS = 5_000


def page_of(
    paging: Paging,
    scope: Scope,
    groups: Sequence[str],
    read: Callable[[Scope], list[Each]],
    row_in: Callable[[Each], Row],
) -> tuple[list[Each], str | None]:
    """With the next page's cursor. `read` gives something for each row of `spending`, in the same order."""
    if list(groups) not in (["session"], ["task"]):
        return paging.of_list(read(scope))
    keys = _session_keys(scope) if groups[0] == "session" else _task_keys(scope)
    page, cursor = paging.of_list(list(keys[: paging.end + 1]))
    wanted = {(key, session[0] if session else None) for _, key, *session in page}
    found = read(replace(scope, sessions=[session for session, *_ in page]))
    return [each for each in found if (row_in(each).key or "", row_in(each).session_id) in wanted], cursor


def _session_keys(scope: Scope) -> QuerySet[Any]:
    """Where many sessions have a task, going through them in order soon fills a page."""
    if scope.tasks()[_MANY_TASKS:].exists():
        sessions = scope.project.sessions.filter(Exists(scope.tasks_among(session=OuterRef("pk"))))
    else:
        sessions = Session.objects.filter(pk__in=scope.tasks().values("session"))
    return sessions.order_by(_as_python_sorts("key")).values_list("pk", "key")


def _task_keys(scope: Scope) -> QuerySet[Any]:
    columns = "key", "session__key"
    return scope.tasks().order_by(*map(_as_python_sorts, columns)).values_list("session", *columns)


def _as_python_sorts(column: str) -> Any:
    return Collate(column, "C") if connection.vendor == "postgresql" else column
