"""The filters of figures in the OpenAPI document. `Scope.read` checks and applies them, as for the pages."""

from datetime import date
from typing import Any

from ninja import Field
from pydantic import create_model

from dashboard.figures.scope import FILTERS
from sessions.web.sessions.filter_parameters import SessionParameters

_DESCRIPTIONS = {
    "model": "Of the task, or of one of its subagents",
    "task_model": "Of the task alone",
    "also_model": "A second model that the task must have used",
    "called": "A tool that the task called",
    "failing": "A tool of which a call failed in the task",
    "failure": "The id of a group of failures that the task is in",
    "key": "The name of the gateway key with which a task began",
    "since": "A moment in ISO 8601, at or after which a task started",
    "before": "A moment before which it started",
    "only": "`waited` for a person, `timed` from start to end, or ended and `priced` in full",
    "instructions_version": "As the links on an agent's page give it",
}
_AS_TEXT: dict[str, Any] = {
    name: (str, Field("", description=_DESCRIPTIONS.get(name)))
    for name in FILTERS
    if name in _DESCRIPTIONS or name not in SessionParameters.model_fields
}
_TextFilters = create_model("TextFilters", __base__=SessionParameters, **_AS_TEXT)


class Filters(_TextFilters):  # type: ignore[misc, valid-type]
    first: date | None = Field(None, alias="from", description="The first day on which a task started")
    to: date | None = Field(None, description="Included, like `from`")
    tz: str = Field("", description="By default, the project's reporting time zone")
    verdict: list[str] = Field([], description="Of the task")
    session_min_cost: str = Field("", description="The same as `min_cost`")
