"""A page of the API's rows. There is a row for each task or session, so those are added up only for the page."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from django.db import connection
from django.db.models import F
from django.db.models.functions import Collate

from dashboard.costs.spending import Row
from dashboard.figures.scope import Scope
from sessions.web.paging import Paging

Each = TypeVar("Each")
_ORDERS = {"session": ("session__key",), "task": ("key", "session__key")}


def page_of(
    paging: Paging,
    scope: Scope,
    groups: Sequence[str],
    read: Callable[[Scope], list[Each]],
    row_in: Callable[[Each], Row],
) -> tuple[list[Each], str | None]:
    """With the next page's cursor. `read` gives something for each row of `spending`, in the same order."""
    if len(groups) > 1 or not (columns := _ORDERS.get(groups[0])):
        return paging.of_list(read(scope))
    # As Python sorts them.
    order = [Collate(name, "C") if connection.vendor == "postgresql" else F(name) for name in columns]
    keys = scope.tasks().order_by(*order).values_list("session", *columns)
    keys = keys.distinct() if groups[0] == "session" else keys
    page, cursor = paging.of_list(list(keys[: paging.end + 1]))
    wanted = {(key, session[0] if session else None) for _, key, *session in page}
    found = read(replace(scope, sessions=[session for session, *_ in page]))
    return [each for each in found if (row_in(each).key or "", row_in(each).session_id) in wanted], cursor
