"""The controls for the session list's filters, which the cost and report pages offer too."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.http import QueryDict

from sessions.access.models import Project
from sessions.domain.repositories import BRANCH, REPOSITORY
from sessions.domain.rows import Verdict
from sessions.formats.registry import RUNTIMES
from sessions.projections.search.choices import Column, metadata_values, values_in
from sessions.projections.search.filters import TASK_VERDICTS

_CONTROLS = {  # label and kind
    "q": ("Containing", "text"),
    "verdict": ("Verdict", "boxes"),
    "task_verdict": ("Has a task", "boxes"),
    "agent": ("Agent", "suggested"),
    "model": ("Model", "suggested"),
    "runtime": ("Runtime", "select"),
    "environment": ("Environment", "select"),
    "metadata": ("Metadata", "text"),
    REPOSITORY: ("Repository", "suggested"),
    BRANCH: ("Branch", "suggested"),
    "from": ("From", "date"),
    "to": ("To", "date"),
    "started_from": ("Session on or after", "date"),
    "started_to": ("Session on or before", "date"),
    "task_from": ("Has a task on or after", "date"),
    "task_to": ("Has a task on or before", "date"),
    "min_cost": ("Session cost at least, $", "number"),
    "session_min_cost": ("Session cost at least, $", "number"),
    "max_cost": ("Session cost at most, $", "number"),
}
_FIXED_CHOICES = {"verdict": Verdict.choices(), "task_verdict": TASK_VERDICTS, "runtime": list(RUNTIMES.items())}
_COLUMNS: dict[str, Column] = {"agent": "agent", "model": "model", "environment": "environment_type"}


class Control(NamedTuple):
    name: str
    label: str
    kind: str
    values: list[str]
    choices: Sequence[tuple[str, str]]

    @property
    def value(self) -> str:
        return self.values[-1] if self.values else ""

    @property
    def summary(self) -> str:
        return ", ".join(words for value, words in self.choices if value in self.values) or "Any"


def controls(project: Project, asked: QueryDict, names: Iterable[str]) -> dict[str, Control]:
    return {name: _control(project, name, [each for each in asked.getlist(name) if each]) for name in names}


def _control(project: Project, name: str, values: list[str]) -> Control:
    choices = _FIXED_CHOICES.get(name, [])
    if column := _COLUMNS.get(name):
        # The chosen one stays a choice though no session has it, or the next change would drop it.
        choices = [(each, each) for each in sorted({*values_in(project, column), *values[-1:]})]
    elif name in (REPOSITORY, BRANCH):
        choices = [(each, each) for each in metadata_values(project, name)]
    return Control(name, *_CONTROLS[name], values, choices)
