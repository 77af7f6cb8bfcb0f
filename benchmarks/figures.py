"""The addresses at which `benchmarks.pages` measures the pages of figures and their routes."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

_PAGES, _API = "/p/default/", "/api/v1/"
_FILTERS = {
    "": {},
    ", one agent": {"agent": "analyst"},
    ", one model": {"model": "gpt-6-luna"},
    ", one verdict": {"verdict": "completed_with_errors"},
}
_UNPROMISED = {", another time zone": {"tz": "Asia/Tokyo"}, ", one runtime": {"runtime": "agents_api"}}


def overviews() -> dict[str, str]:
    """By name, those whose target is 100 ms."""
    return {f"overview{words}": _with(_PAGES, query) for words, query in _FILTERS.items()}


def pages(failure_id: str) -> dict[str, str]:
    """By name, those whose target is 300 ms. Give the commonest failure, which is the first of `/api/v1/failures`."""
    today = datetime.now(UTC).date()
    found = {
        f"{name}, a {period}{words}": _with(path, days | query)
        for name, path in _with_a_toolbar(failure_id).items()
        for period, days in _periods().items()
        for words, query in _FILTERS.items()
        if not any(f"={each}" in path or f"?{each}=" in path for each in query)
    }
    return found | {
        "overview, a year": _with(_PAGES, _periods()["year"]),
        "prices": f"{_PAGES}costs/prices/",
        "budgets": f"{_PAGES}costs/budgets/",
        "statements": f"{_PAGES}costs/statements/",
        "a statement": f"{_PAGES}costs/statements/{today - timedelta(40):%Y-%m}/",
        **{f"the bill, a {period}": _with(f"{_PAGES}costs/bill/", days) for period, days in _periods().items()},
        "API: statements": f"{_API}statements",
    }


def unpromised(team: str) -> dict[str, str]:
    """By name, some that no rollup serves, and that have no target. Give a value of the metadata key `team`."""
    paths = {"overview": _PAGES, "costs": f"{_PAGES}costs/", "failures": f"{_PAGES}tools/failures/"}
    return {
        f"{name}, a {period}{words}": _with(path, days | query)
        for name, path in paths.items()
        for period, days in _periods().items()
        for words, query in (_UNPROMISED | {", one team": {"metadata.team": team}}).items()
    }


def _with_a_toolbar(failure_id: str) -> dict[str, str]:
    shown = {
        "an agent": "agents/?agent=analyst",
        "two periods compared": "compare/",
        "two agents compared": "compare/?by=agent",
        "tasks": "tasks/",
        "the dearest tasks": "tasks/?sort=cost",
        "tools": "tools/",
        "failures": "tools/failures/",
        "a failure": f"tools/failures/{failure_id}/",
        "findings": "findings/",
        "one rule's findings": "findings/?rule=open_network",
        "costs": "costs/",
        "costs by tool": "costs/?group=tool",
        "costs by team": "costs/?group=metadata.team",
        "costs by model and team": "costs/?group=model&then=metadata.team",
        "the change in cost": "costs/change/",
    }
    routes = ("costs", "costs/change", "health", "compare", "tools", "failures", "findings/groups")
    return {name: _PAGES + path for name, path in shown.items()} | {f"API: {each}": _API + each for each in routes}


def _periods() -> dict[str, dict[str, str]]:
    today = datetime.now(UTC).date()
    lengths = {"month": 30, "year": 365}
    return {name: {"from": str(today - timedelta(days - 1)), "to": str(today)} for name, days in lengths.items()}


def _with(path: str, query: dict[str, str]) -> str:
    return f"{path}{'&' if '?' in path else '?'}{urlencode(query)}" if query else path
