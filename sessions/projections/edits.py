"""A capture has a call's arguments as the agent gave them. After an edit, only its approval has what was released."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from django.db.models import Q
from django.db.models.functions import Length

from sessions.domain import exact_json
from sessions.domain.call_ids import SHORTEST_PROVIDER_ID, is_provider_call_id
from sessions.domain.facts import NoteKind
from sessions.domain.lenient import label, mapping, text
from sessions.formats.openai_items import call_title, parsed
from sessions.ingest.redaction import without_tags
from sessions.projections.models import Item, Note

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
        command = text(mapping(self.arguments).get("command")) if self.tool == "shell" else ""
        return label(command or call_title(self.tool, self.arguments), 160)

    def beside(self, asked_title: str) -> str:
        return f"{self.title}, edited from {asked_title}" if self.released else asked_title


def approval_notes(project_id: int, sessions: Collection[int]) -> list[Note]:
    """The steps of these sessions' approvals, with those of their calls that were asked about under another name."""
    calls = Item.objects.filter(session__in=sessions).exclude(call_id="").alias(length=Length("call_id"))
    call_ids = calls.filter(length__gte=SHORTEST_PROVIDER_ID).values("call_id")
    steps = Note.objects.filter(kind=NoteKind.APPROVAL)
    elsewhere = steps.filter(~Q(session__in=sessions), call_id__in=call_ids).select_related("session")
    notes = [
        *steps.filter(session__in=sessions),
        *(note for note in elsewhere if note.session.project_id == project_id and is_provider_call_id(note.call_id)),
    ]
    return sorted(notes, key=lambda note: (note.at, note.record))


class Edits:
    def __init__(self, notes: Iterable[Note]) -> None:
        """`notes` are steps of approvals, oldest first."""
        histories: defaultdict[str, list[Note]] = defaultdict(list)
        for note in notes:
            histories[note.state.get("approval_id")].append(note)
        self._by_call: dict[tuple[int | None, str], EditedCall] = {}
        for history in histories.values():
            place = _place(history[0].session_id, history[0].call_id)
            if (edit := _edit_in(history)) and (edit.released or place not in self._by_call):
                self._by_call[place] = edit

    def of_call(self, session: int, call_id: str) -> EditedCall | None:
        return self._by_call.get(_place(session, call_id))

    def of(self, item: Item) -> EditedCall | None:
        edit = self.of_call(item.session_id, item.call_id) if item.kind in EDITABLE_KINDS else None
        # An id that is not a provider's can have been used for another call as well.
        if edit and (is_provider_call_id(item.call_id) or _plain(edit.asked) == _plain(item.step.arguments)):
            return edit
        return None


def _place(session: int, call_id: str) -> tuple[int | None, str]:
    return None if is_provider_call_id(call_id) else session, call_id


def _edit_in(history: list[Note]) -> EditedCall | None:
    latest = {note.state.get("step"): note.state for note in history}
    asked, edited = latest.get("requested"), latest.get("edited")
    if not (asked and edited) or edited.get("arguments") is None:
        return None
    failed = latest.get("failed")
    return EditedCall(
        approval_id=asked.get("approval_id"),
        tool=asked.get("tool"),
        asked=asked.get("arguments"),
        arguments=edited.get("arguments"),
        by=edited.get("actor"),
        released="claimed" in latest,
        status=history[-1].state.get("status"),
        failure=(failed.get("output") or failed.get("reason")) if failed else None,
    )


def _plain(arguments: Any) -> str:
    return without_tags(exact_json.canonical(parsed(arguments)))
