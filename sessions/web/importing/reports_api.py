"""An application's own check of a task, and fees that it paid to others."""

import uuid
from decimal import Decimal
from typing import Annotated, Any

from django.utils import timezone
from ninja import Field, Router, Schema, Status
from pydantic import StrictBool

from sessions.access.models import Scope
from sessions.domain.exact_json import Json
from sessions.domain.limits import ID_LENGTH
from sessions.domain.records import SESSION_ID, SESSION_ID_RULE, Channel, Origin, Record, shortened
from sessions.domain.times import to_micros
from sessions.formats import reports
from sessions.infrastructure.errors import Conflict, Refused
from sessions.ingest.storing import ingest
from sessions.web.access.bearer import KeyRequest, key_with
from sessions.web.sessions.shapes import Error

router = Router(tags=["Ingest"], auth=key_with(Scope.INGEST))
Name = Annotated[str, Field(min_length=1, max_length=ID_LENGTH)]


class AboutTask(Schema):
    task_id: Name | None = Field(None, description="The root turn's id. By default, the session's latest task")
    id: Name | None = Field(None, description="Your own id for this report, so that sending it twice counts once")


class Check(AboutTask):
    passed: StrictBool
    name: Name = "check"
    detail: str | None = Field(None, max_length=10_000)


class Fee(AboutTask):
    name: Name
    amount: Decimal = Field(ge=0, lt=10**6, decimal_places=12, description="USD")


class Receipt(Schema):
    id: str


_REPLIES = {201: Receipt, 200: Receipt, 409: Error}


@router.post("/sessions/{session_id}/checks", response=_REPLIES)
def post_check(request: KeyRequest, session_id: str, check: Check) -> Any:
    """A failed check makes the task's verdict `failed`. A later check of the same name replaces it."""
    return _store(request, session_id, check, {"type": reports.CHECK, **check.dict(exclude={"id"})})


@router.post("/sessions/{session_id}/charges", response=_REPLIES)
def post_charge(request: KeyRequest, session_id: str, fee: Fee) -> Any:
    """A fee paid to a third party, added to the task's tool costs."""
    amount = f"{abs(fee.amount).normalize():f}"
    return _store(request, session_id, fee, {"type": reports.CHARGE, **fee.dict(exclude={"id"}), "amount": amount})


def _store(request: KeyRequest, session_id: str, about: AboutTask, report: Json) -> Any:
    if not SESSION_ID.fullmatch(session_id := shortened(session_id)):
        raise Refused(SESSION_ID_RULE)
    id = about.id or uuid.uuid4().hex
    record = Record(report | {"event_id": f"{report['type']} {id}"}, to_micros(timezone.now()))
    origin = Origin(Channel.API, request.auth.actor)
    _, stored, erased, *_ = ingest(request.auth.project, {session_id: [record]}, origin)[session_id]
    if erased:
        raise Conflict("This session has been erased.")
    return Status(201 if stored else 200, {"id": id})
