"""The filters that every page of figures has above it."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from django.utils.html import format_html_join

from dashboard.figures.scope import PARAMETERS, SESSION_FILTERS, Scope
from sessions.infrastructure.days import zone_choices
from sessions.projections.search.filters import REPEATABLE
from sessions.web.access.middleware import ProjectRequest
from sessions.web.parameters import left_out
from sessions.web.sessions.filter_controls import controls

_TUCKED_AWAY = ("environment", *SESSION_FILTERS)


@lru_cache(maxsize=32)
def _zone_options(chosen: str) -> str:
    """There are hundreds, which a template is slow to draw."""
    options = ((value, " selected" * (value == chosen), name) for value, name in zone_choices())
    return format_html_join("", '<option value="{}"{}>{}</option>', options)


def toolbar(request: ProjectRequest, *own: str, every_day: bool = False) -> tuple[Scope, dict[str, Any]]:
    """`own` are the parameters that the page reads for itself. `every_day` leaves days that are not given open."""
    query = request.GET.copy()
    for name in own:
        query.pop(name, None)
    scope, problems = Scope.read(request.project, query)
    problems |= left_out(request.GET, (*PARAMETERS, "csv", *own), REPEATABLE)
    scope = (scope if every_day else scope.or_recent()).for_one_reply()
    choices = {
        name: [value for value, _ in control.choices]
        for name, control in controls(request.project, scope.asked, ["agent", "model"]).items()
    }
    of_subagents = scope.charges_of_several_models().values_list("subject", flat=True).distinct()[:200]
    choices["model"] += sorted({*of_subagents} - {"", *choices["model"]})
    return scope, {
        "scope": scope,
        "filters_query": urlencode(scope.query),
        "problems": problems,
        "zone_options": _zone_options(str(scope.zone)),
        "agents": choices["agent"],
        "models": choices["model"],
        "verdicts": controls(request.project, scope.asked, ["verdict"])["verdict"],
        "more": controls(request.project, scope.asked, _TUCKED_AWAY),
        "more_open": any(name in scope.filters for name in _TUCKED_AWAY),
        "other_filters": {
            name: value
            for name, value in scope.filters.items()
            if name not in ("agent", "model", "verdict", *_TUCKED_AWAY)
        },
    }


def choice_of(
    request: ProjectRequest, name: str, choices: dict[str, Any], context: dict[str, Any], usual: str = ""
) -> str:
    """One of a page's own parameters. Unless another is given, the first choice is the usual one."""
    usual = usual or next(iter(choices))
    if (asked := request.GET.get(name) or usual) in choices:
        return asked
    context["problems"][name] = f"Choose one of {', '.join(choices)}."
    return usual
