"""The addresses at which `benchmarks.pages` measures the list, a session, the inbox and search."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from benchmarks.workload import WORDS

_PAGES, _API = "/p/default/", "/api/v1/"
_FILTERS = {
    "": {},
    ", one agent": {"agent": "analyst"},
    ", one model": {"model": "gpt-6-luna"},
    ", one verdict": {"verdict": "failed"},
}


def pages(session_id: str) -> dict[str, str]:
    """By name, those whose target is 100 ms."""
    return {
        **{f"list{words}": _list(query) for words, query in _FILTERS.items()},
        "a long session's tree": f"{_PAGES}sessions/{session_id}/tree/",
        "a long session's conversation": f"{_PAGES}sessions/{session_id}/",
        "inbox": f"{_PAGES}approvals/",
        "API: sessions": f"{_API}sessions",
    }


def searches() -> dict[str, str]:
    """By name, those whose target is 300 ms. The words are in order of frequency."""
    common, phrase, today = WORDS[0], _phrase(WORDS[:2]), datetime.now(UTC).date()
    queries = {
        "a rare word": WORDS[-1],
        "the thousandth commonest word": WORDS[999],
        "the commonest word": common,
        "the commonest word and a rare one": f"{common} {WORDS[-1]}",
        "the three commonest words": " ".join(WORDS[:3]),
        "the twelve commonest words": " ".join(WORDS[:12]),
        "twelve common words that are seldom together": " ".join(WORDS[10:22]),
        "the two commonest as a phrase": phrase,
        "the four commonest as a phrase, which few sessions have": _phrase(WORDS[:4]),
        "the seven commonest as a phrase, which none has": _phrase(WORDS[:7]),
        "the two commonest four times over, as a phrase": _phrase(WORDS[:2] * 4),
    }
    narrowings = {words: query for words, query in _FILTERS.items() if query} | {
        ", a month": {"from": str(today - timedelta(209)), "to": str(today - timedelta(180))},
        ", a year": {"from": str(today - timedelta(364)), "to": str(today)},
    }
    narrowed = {"the commonest word": common, "the four commonest as a phrase": _phrase(WORDS[:4])}
    return {
        **{f"search, {name}": _list({"q": query}) for name, query in queries.items()},
        **{
            f"search, {name}{words}": _list({"q": query} | more)
            for name, query in narrowed.items()
            for words, more in narrowings.items()
        },
        "API: search, the two commonest as a phrase": f"{_API}sessions?{urlencode({'q': phrase})}",
    }


def unpromised(team: str) -> dict[str, str]:
    """By name, some that have no target. Give a value of the metadata key `team`."""
    return {
        "list, dearest first": _list({"sort": "dearest"}),
        "list, one team": _list({"metadata.team": team}),
        "list, with a task that failed": _list({"task_verdict": "failed"}),
        "list, a runtime that none has": _list({"runtime": "codex"}),
        "list, page 100": _list({"page": "100"}),
        "list, the last page": _list({"page": "last"}),
        "history of approvals": f"{_PAGES}approvals/?show=history",
        "statistics of approvals": f"{_PAGES}approvals/statistics/",
        "skills": f"{_PAGES}skills/",
        "integrity": f"{_PAGES}integrity/",
        "reports": f"{_PAGES}reports/",
        "activity": f"{_PAGES}activity/",
        "API: metrics": f"{_API}metrics",
        "health": "/healthz",
    }


def _list(query: dict[str, str]) -> str:
    return f"{_PAGES}sessions/?{urlencode(query)}"


def _phrase(words: list[str]) -> str:
    return f'"{" ".join(words)}"'
