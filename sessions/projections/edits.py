"""Find the steps of a session's approvals, and the edits that they made to its calls."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from sessions.domain import exact_json
from sessions.domain.call_ids import SHORTEST_PROVIDER_ID, is_provider_call_id
from sessions.domain.edits import EDITABLE_KINDS, EditedCall, edits_in
from sessions.domain.marks import without_tags
from sessions.domain.notes import ApprovalStep, NoteKind
from sessions.infrastructure import sql
from sessions.projections.models import Item, Note, Session


def approval_notes(project_id: int, sessions: Collection[int]) -> list[Note]:
    """The steps of these sessions' approvals, with those of their calls that were asked about under another name."""
    ids, approval = list(sessions), f"kind = '{NoteKind.APPROVAL}'"
    calls = f"SELECT call_id FROM {Item._meta.db_table} WHERE session_id IN %s AND length(call_id) >= %s"
    owner = f"SELECT project_id FROM {Session._meta.db_table} WHERE id = session_id"
    elsewhere = f"{approval} AND call_id IN ({calls}) AND session_id NOT IN %s AND ({owner}) = %s"
    others = sql.select(Note, elsewhere, ids, SHORTEST_PROVIDER_ID, ids, project_id)
    notes = [
        *sql.select(Note, f"{approval} AND session_id IN %s", ids),
        *(note for note in others if is_provider_call_id(note.call_id)),
    ]
    return sorted(notes, key=lambda note: (note.at, note.record))


class Edits:
    def __init__(self, notes: Iterable[Note]) -> None:
        """`notes` are steps of approvals, oldest first."""
        steps = defaultdict(list)
        for note in notes:
            steps[_scope(note.session_id, note.call_id)].append(note.facts_as(ApprovalStep))
        self._edits = {scope: edits_in(each) for scope, each in steps.items()}

    def of(self, item: Item) -> EditedCall | None:
        edits = self._edits.get(_scope(item.session_id, item.call_id), {})
        edit = edits.get(item.call_id) if item.kind in EDITABLE_KINDS else None
        if edit and item.call.has_run:
            return None  # It is recorded as it ran, so there is nothing to set beside it.
        # An id that is not a provider's can have been used for another call as well.
        if edit and (is_provider_call_id(item.call_id) or _plain(edit.asked) == _plain(item.call.arguments)):
            return edit
        return None


def _scope(session: int, call_id: str) -> int | None:
    return None if is_provider_call_id(call_id) else session


def _plain(arguments: Any) -> str:
    return without_tags(exact_json.canonical(exact_json.parsed(arguments)))
