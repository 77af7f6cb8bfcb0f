"""Which folds a reader has open, so that a live update draws the same rows as their page holds."""

import json
from urllib.parse import unquote

from django.core.exceptions import BadRequest
from django.http import HttpRequest

MAX_ROWS = 10_000

Spans = dict[str, slice]
"""The rows on show of each unfolded agent in one task. It is empty for a folded task."""


def open_folds(request: HttpRequest) -> dict[str, Spans] | None:
    """By task, from the header that static/js/outline.js sends. None for a page that is being opened."""
    if "X-Folds" not in request.headers:
        return None
    try:
        tasks = json.loads(unquote(request.headers["X-Folds"]))
        return {task: {owner: _span(*ends) for owner, ends in owners.items()} for task, owners in tasks.items()}
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise BadRequest("X-Folds could not be read.") from error


def _span(start: object, stop: object) -> slice:
    if not (isinstance(start, int) and isinstance(stop, int) and 0 <= start < stop):
        raise ValueError
    return slice(start, min(stop, start + MAX_ROWS))
