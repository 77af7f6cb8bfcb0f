"""A capture has a call's arguments as the agent gave them. After an edit, only its approval has what was released."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sessions.domain.lenient import label, mapping, text
from sessions.domain.notes import ApprovalStep
from sessions.domain.steps import SHELL, call_title

EDITABLE_KINDS = ("function", "command", "mcp")


@dataclass
class EditedCall:
    approval_id: str
    tool: str
    asked: Any
    arguments: Any
    by: str
    released: bool
    status: str
    """Of its request."""
    failure: Any
    """What was reported, if it failed."""

    @property
    def ran(self) -> bool:
        """A call can be claimed and then not run, as when it can only be run as it was made."""
        return self.status == "succeeded"

    @property
    def title(self) -> str:
        return title_of(self.tool, self.arguments)

    def beside(self, asked_title: str) -> str:
        return f"{self.title}, edited from {asked_title}" if self.released else asked_title


def title_of(tool: str, arguments: Any) -> str:
    command = text(mapping(arguments).get("command")) if tool == SHELL else ""
    return label(command or call_title(tool, arguments), 160)


def edits_in(steps: Iterable[ApprovalStep]) -> dict[str, EditedCall]:
    """By call id. The steps come oldest first."""
    histories, edits = defaultdict(list), dict[str, EditedCall]()
    for step in steps:
        histories[step.approval_id].append(step)
    for history in histories.values():
        if (edit := _edit_in(history)) and (edit.released or history[0].call_id not in edits):
            edits[history[0].call_id] = edit
    return edits


def _edit_in(history: list[ApprovalStep]) -> EditedCall | None:
    latest = {each.step: each for each in history}
    asked, edited, failed = latest.get("requested"), latest.get("edited"), latest.get("failed")
    if not (asked and edited) or edited.arguments is None:
        return None
    return EditedCall(
        approval_id=asked.approval_id,
        tool=asked.tool,
        asked=asked.arguments,
        arguments=edited.arguments,
        by=edited.actor,
        released="claimed" in latest,
        status=history[-1].status,
        failure=(failed.failure or failed.reason) if failed else None,
    )
