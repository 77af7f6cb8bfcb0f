import gzip
from contextlib import suppress
from functools import partial
from io import BufferedReader, BytesIO
from typing import Any

from ninja import Field, Router, Schema, Status

from sessions.access.models import ApiKey
from sessions.domain import limits
from sessions.domain.records import Channel, Origin
from sessions.formats.reader import DAMAGED_GZIP, GZIP_MAGIC
from sessions.infrastructure.errors import TooLarge, error_body
from sessions.ingest.importing import Import
from sessions.ingest.report import Report
from sessions.web.access.bearer import KeyRequest, sending_key
from sessions.web.sessions.shapes import Error

router = Router(tags=["Ingest"])

_ANY_CAPTURE = {"required": True, "content": {"application/octet-stream": {"schema": {"type": "string"}}}}


class RefusedRecord(Schema):
    line: int
    reason: str


class Joined(Schema):
    session_id: str
    joined_ids: list[str]


class Stored(Schema):
    stored: int
    duplicates: int
    refused: list[RefusedRecord]
    sessions: list[str]
    warnings: list[str] = []
    joined: list[Joined] = Field([], description="Stored sessions that a name in this request made part of another")


class NothingStored(Stored, Error):
    pass


@router.post(
    "/events",
    auth=sending_key,
    response={200: Stored, 400: NothingStored | Error, 413: NothingStored | Error},
    exclude_unset=True,
    openapi_extra={"requestBody": _ANY_CAPTURE},
)
def post_events(request: KeyRequest, session: str = "") -> Any:
    """Store a capture in any form, gzipped or not. The reply comes after the commit, and repeats change nothing.

    `session` is the session of records that name none. It joins responses that are already stored.
    """
    run = Import(request.auth.project, Origin(Channel.API, request.auth.actor), session)
    run.read(BufferedReader(BytesIO(_body_within_limit(request))))
    report = run.finish()
    if report.sessions:
        return report.as_json()
    detail = "Line {line}: {reason}".format(**report.refused[0]) if report.refused else "The request holds no records."
    status = 413 if report.past_limit else 400
    return Status(status, report.as_json() | error_body(status, detail))


def store_together(key: ApiKey, bodies: list[bytes], *, deferred: bool) -> list[Report]:
    """For several small requests with one key."""
    new_import = partial(Import, key.project, Origin(Channel.API, key.actor), deferred=deferred)
    return Import.together({new_import(): BufferedReader(BytesIO(body)) for body in bodies})


def _body_within_limit(request: KeyRequest) -> bytes:
    """Measured before anything is stored, so that a refused request leaves nothing behind."""
    body = request.read(limits.REQUEST_BYTES + 1)
    size = len(body)
    if body.startswith(GZIP_MAGIC):
        # Damage is reported by the reader, with its line.
        with suppress(*DAMAGED_GZIP), gzip.open(BytesIO(body)) as inflated:
            while size <= limits.REQUEST_BYTES and inflated.read(limits.MIB):
                size = inflated.tell()
    if size > limits.REQUEST_BYTES:
        raise TooLarge(f"The request is larger than {limits.REQUEST_BYTES // limits.MIB} MiB once decompressed.")
    return body
