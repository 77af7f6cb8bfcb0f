from typing import Any

from django.http import QueryDict, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from ninja import Field, Router, Schema, Status

from dashboard.exports import storage
from dashboard.exports.jobs import request_report
from dashboard.exports.models import Format, Report
from dashboard.exports.selection import Selection
from sessions.access.models import Scope
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import printable
from sessions.web.access.bearer import KeyRequest, key_with
from sessions.web.sessions.shapes import Error

router = Router(tags=["Reports"], auth=key_with(Scope.READ))
_FILE = {"description": "OK", "content": {each: {} for each in ("text/html", "application/pdf", "application/zip")}}


class Wanted(Schema):
    """Any other field is a filter of the session list, such as `agent`, `q` or `metadata.KEY`."""

    format: Format = Format.HTML
    first: str | None = Field(
        None, alias="from", description="YYYY-MM-DD, in the project's reporting time zone or `tz`"
    )
    to: str | None = Field(None, description="Included, like `from`")
    session_id: str | None = None


class Progress(Schema):
    stage: str
    done: int
    total: int


class ReportShape(Schema):
    id: str
    format: str
    status: str = Field(description="`queued`, `running`, `done`, `failed` or `erased`")
    scope: dict[str, Any]
    requested_by: str
    created_at: str
    progress: Progress | None
    problem: str | None
    counts: dict[str, int] | None
    checkpoint: str | None = Field(description="The signed note")
    size: int | None
    sha256: str | None
    download_url: str | None


@router.post("/reports", response={201: ReportShape})
def create_report(request: KeyRequest, wanted: Wanted) -> Status[Json]:
    """Start a report. Ask for it by its id until it is `done`."""
    query = QueryDict(mutable=True)
    given = exact_json.loads(request.body.decode("utf-8-sig"))
    for name, value in given.items():
        if name != "format" and value is not None:
            values = value if isinstance(value, list) else [value]
            query.setlist(name, [each if isinstance(each, str) else exact_json.dumps(each) for each in values])
    selection = Selection.read(request.auth.project, query)
    return Status(201, _json(request_report(selection, wanted.format.value, by=request.auth.actor)))


@router.get("/reports/{report_id}", response=ReportShape)
def get_report(request: KeyRequest, report_id: str) -> Json:
    return _json(_find(request, report_id))


@router.get("/reports/{report_id}/download", response={409: Error}, openapi_extra={"responses": {200: _FILE}})
def download_report(request: KeyRequest, report_id: str) -> StreamingHttpResponse:
    """The file, or 409 unless the report is `done`."""
    return storage.download(_find(request, report_id), by=request.auth.actor)


def _find(request: KeyRequest, report_id: str) -> Report:
    return get_object_or_404(request.auth.project.reports, pk=printable(report_id))


def _json(report: Report) -> Json:
    running, done = report.status == Report.Status.RUNNING, report.status == Report.Status.DONE
    return {
        "id": report.id,
        "format": report.format,
        "status": report.status,
        "scope": report.scope,
        "requested_by": report.actor,
        "created_at": report.created_at.isoformat(),
        "progress": {"stage": report.stage, "done": report.done, "total": report.total} if running else None,
        "problem": report.problem or None,
        "counts": report.counts or None,
        "checkpoint": report.checkpoint or None,
        "size": report.size,
        "sha256": report.sha256 or None,
        "download_url": reverse("api:download_report", args=[report.id]) if done else None,
    }
