from typing import Any

from django.shortcuts import get_object_or_404
from ninja import Field, Query, Router, Schema, Status

from sessions.access.models import Scope
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier
from sessions.domain.records import shortened
from sessions.infrastructure.days import require_zone
from sessions.infrastructure.errors import Refused
from sessions.projections.aliases import session_named
from sessions.projections.contents import with_content, with_streamed_text
from sessions.projections.edits import Edits, approval_notes
from sessions.projections.models import Item, Session
from sessions.projections.search.filters import ORDERS, SessionFilter
from sessions.projections.search.finding import leading
from sessions.web.access.bearer import KeyRequest, key_with, operator_of
from sessions.web.long_lists import rows_with
from sessions.web.paging import Paging
from sessions.web.sessions.commenting import MAX_CHARACTERS, add_comment
from sessions.web.sessions.filter_parameters import DAY, SessionParameters
from sessions.web.sessions.shapes import Error, SessionRow, SessionShape, StepNote, item_json, session_json, session_row

router = Router(tags=["Sessions"], auth=key_with(Scope.READ))


class SessionList(Schema):
    data: list[SessionRow]
    next: str | None


class ItemList(Schema):
    data: list[Any]
    next: str | None


class NewNote(Schema):
    item_id: str = Field(description="The id of one of the session's items")
    text: str = Field(description=f"Plain text, of up to {MAX_CHARACTERS:,} characters")


class Filters(SessionParameters, Paging):
    first: str = Field("", alias="from", description=DAY)
    to: str = Field("", description=DAY)
    tz: str = "UTC"
    sort: str = Field("newest", description=", ".join(ORDERS))


@router.get("/sessions", response=SessionList)
def list_sessions(request: KeyRequest, query: Query[Filters]) -> Json:
    found = SessionFilter(request.GET, request.auth.project, require_zone(query.tz))
    if not found.is_valid():
        raise Refused(" ".join(f"{name}: {errors[0]}" for name, errors in found.errors.items()))
    ids = leading(query.past_cursor(found.before_search, found.order), query.limit + 1, found.search).ids
    sessions, cursor = query.of_fetched(rows_with(Session.objects.all(), ids[: query.limit + 1]), found.order)
    return {"data": [session_row(session) for session in sessions], "next": cursor}


@router.get("/sessions/{session_id}", response=SessionShape)
def get_session(request: KeyRequest, session_id: str) -> Json:
    return session_json(session_for(request, session_id))


@router.get("/sessions/{session_id}/items", response=ItemList)
def list_items(request: KeyRequest, session_id: str, paging: Query[Paging]) -> Json:
    """Every item of the session, its subagents' too, in the order that they were first seen."""
    session = session_for(request, session_id)
    items, cursor = paging.of_rows(session.items.select_related("turn"), Item.ORDER)
    edits = Edits(approval_notes(session.project_id, [session.pk]))
    return {
        "data": [item_json(item, edits.of(item)) for item in with_content(with_streamed_text(items))],
        "next": cursor,
    }


@router.post("/sessions/{session_id}/notes", auth=key_with(Scope.INGEST), response={201: StepNote, 409: Error})
def add_note(request: KeyRequest, session_id: str, note: NewNote) -> Any:
    """Leave a note on a step, as the key's owner, who must be an operator."""
    by, session = operator_of(request), session_for(request, session_id)
    return Status(201, add_comment(session, identifier(note.item_id), note.text, by=by))


def session_for(request: KeyRequest, session_id: str) -> Session:
    return get_object_or_404(session_named(request.auth.project, identifier(shortened(session_id))))
