"""The parameters of an address that had no effect, so that a page or a reply can name them."""

from collections.abc import Collection, Mapping
from typing import Any

from django.http import QueryDict

from sessions.domain.lenient import label
from sessions.infrastructure.errors import Refused


def ignored_in(query: QueryDict, known: Collection[str], repeatable: Collection[str] = ()) -> list[str]:
    """Return the name of each unknown parameter, and NAME=VALUE for each value that a later one replaced."""
    return [*_unknown(query, known), *_replaced(query, known, repeatable)]


def left_out(
    query: QueryDict,
    known: Collection[str],
    repeatable: Collection[str] = (),
    *,
    errors: Mapping[str, Any] | None = None,
) -> dict[str, str]:
    """Return the ignored parameters and those that a form could not read, each with the reason."""
    return {
        **{name: str(problems[0]) for name, problems in (errors or {}).items()},
        **dict.fromkeys(_unknown(query, [*known, "page"]), "This page has no such filter."),
        **dict.fromkeys(_replaced(query, known, repeatable), "It takes one value, and the last is used."),
    }


def _is_known(name: str, known: Collection[str]) -> bool:
    return name in known or (name.startswith("metadata.") and "metadata" in known)


def _unknown(query: QueryDict, known: Collection[str]) -> list[str]:
    return [label(name) for name in query if not _is_known(name, known)]


def _replaced(query: QueryDict, known: Collection[str], repeatable: Collection[str]) -> list[str]:
    return [
        label(f"{name}={value}")
        for name, values in query.lists()
        if _is_known(name, known) and name not in repeatable
        for value in dict.fromkeys(values)
        if value and value != [each for each in values if each][-1]
    ]


def refuse_unreadable(problems: Mapping[str, str]) -> None:
    """Refuse parameters that a route cannot read. A page leaves them out instead, and says so."""
    if problems:
        raise Refused(" ".join(f"{name}: {problem}" for name, problem in problems.items()))
