"""The steps that would make a project match a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from django import forms
from yaml import Node

from approvals.policy.nodes import line_of
from dashboard.as_code.document import Section
from sessions.access.models import Project
from sessions.changes.kinds import Step
from sessions.infrastructure.errors import Refused


@dataclass
class Plan:
    project: Project
    sections: dict[str, Section] = field(repr=False)
    secrets: Mapping[str, str] = field(repr=False)
    """By the name of the variable that held each, on the machine where the command ran."""
    steps: list[tuple[Node, Step]] = field(default_factory=list, repr=False)
    """Each with the part of the file to blame if it is refused."""
    last_steps: list[tuple[Node, Step]] = field(default_factory=list, repr=False)
    changed: list[str] = field(default_factory=list)
    """The sections that have a step."""
    warnings: list[str] = field(default_factory=list)

    def add(self, node: Node, step: Step, *, last: bool = False) -> None:
        (self.last_steps if last else self.steps).append((node, step))

    def warn(self, node: Node, warning: str) -> None:
        self.warnings.append(f"Line {line_of(node)}: {warning}.")


def require_valid(form: forms.Form, **keys: str) -> None:
    """Refuse what a page would. `keys` has the file's names for the fields that it calls otherwise."""
    for name, (problem, *_) in form.errors.items():
        raise Refused(f"`{keys.get(name, name)}`: {problem}" if name in form.fields else str(problem))
