"""`POST /v1/traces`: OTLP over HTTP. `dashboard.config.otlp_errors` puts its errors in the form that OTLP asks for."""

import gzip
from io import BytesIO

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from sessions.access.models import Project
from sessions.domain import exact_json, limits
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label
from sessions.domain.records import SESSION_ID, Channel, Origin
from sessions.formats import opentelemetry, otlp
from sessions.formats.reader import DAMAGED_GZIP, Found
from sessions.infrastructure.errors import Refused, TooLarge, error_body
from sessions.ingest.importing import Import
from sessions.log.models import Stream
from sessions.projections.aliases import aliases_of
from sessions.projections.backlog import LONG_SESSION
from sessions.web.access.bearer import sending_key

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_NO_KEY = "Send a valid API key: set OTEL_EXPORTER_OTLP_HEADERS to Authorization=Bearer%20KEY."
_REASONS_GIVEN = 3


class _Unsupported(Refused):
    status = 415


@login_not_required
@csrf_exempt
@require_POST
def post_traces(request: HttpRequest) -> HttpResponse:
    """The reply comes after the commit, and a span that is sent again changes nothing."""
    try:
        if not (key := sending_key(request)):
            return JsonResponse(error_body(401, _NO_KEY), status=401, headers={"WWW-Authenticate": "Bearer"})
        records, size = _records_in(request)
        run = Import(key.project, Origin(Channel.API, key.actor), deferred=_adds_to_long_session(key.project, records))
        run.add(Found(number, record, size) for number, record in enumerate(records, 1))
        report = run.finish()
    except Refused as error:
        return JsonResponse(error_body(error.status, str(error)), status=error.status)
    reasons = dict.fromkeys([*(each["reason"] for each in report.refused), *report.warnings])
    rejected = len(records) - report.stored - report.duplicates
    return _reply(request, rejected, " ".join(list(reasons)[:_REASONS_GIVEN]))


def _adds_to_long_session(project: Project, records: list[Json]) -> bool:
    """Projecting rereads a whole trace, so for a long one the sweep does it once for many requests."""
    keys = set(filter(SESSION_ID.fullmatch, map(opentelemetry.FORMAT.fallback_session, records)))
    aliases = aliases_of(project, keys)
    names = [Stream.SESSION_PREFIX + aliases.get(key, key) for key in keys]
    long = project.streams.filter(record_count__gte=LONG_SESSION)
    return any(long.filter(name__in=names[start : start + 5000]).exists() for start in range(0, len(names), 5000))


def _records_in(request: HttpRequest) -> tuple[list[Json], int]:
    if request.content_type not in (PROTOBUF, JSON):
        raise _Unsupported(f"The Content-Type must be {PROTOBUF} or {JSON}. OTLP over gRPC is not served.")
    body = _body_of(request)
    try:
        if request.content_type == JSON:
            return otlp.records_in(_export_in(body)), len(body)
        from sessions.formats import otlp_protobuf  # Slow to load, and most commands never need it.

        return otlp_protobuf.records_in(body), len(body)
    except otlp.TooRepetitive as error:
        raise TooLarge(str(error)) from None
    except ValueError as error:
        raise Refused(str(error)) from None


def _body_of(request: HttpRequest) -> bytes:
    body, encoding = request.read(limits.REQUEST_BYTES + 1), request.headers.get("Content-Encoding", "").lower()
    if encoding not in ("", "identity", "gzip"):
        raise _Unsupported(f"The Content-Encoding {label(encoding, 40)!r} is not read. Use gzip or none.")
    if encoding == "gzip":
        try:
            body = gzip.GzipFile(fileobj=BytesIO(body)).read(limits.REQUEST_BYTES + 1)
        except DAMAGED_GZIP:
            raise Refused("The gzip data is damaged or cut off.") from None
    if len(body) > limits.REQUEST_BYTES:
        raise TooLarge(f"The request is larger than {limits.REQUEST_BYTES // limits.MIB} MiB once decompressed.")
    return body


def _export_in(body: bytes) -> Json:
    try:
        export = exact_json.capture_decoder.decode(body.decode("utf-8-sig") or "{}")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The body is not JSON that can be read: {label(str(error))}.") from None
    if not isinstance(export, dict) or not isinstance(export.get("resourceSpans") or [], list):
        raise ValueError("The body is not an ExportTraceServiceRequest, an object with a list of `resourceSpans`.")
    if exact_json.depth(export) > limits.NESTING:
        raise ValueError(f"The body is nested more than {limits.NESTING} levels deep.")
    return export


def _reply(request: HttpRequest, rejected: int, message: str) -> HttpResponse:
    if request.content_type == JSON:
        partial = {"rejectedSpans": str(rejected), "errorMessage": message}
        return JsonResponse({"partialSuccess": partial} if rejected or message else {})
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    reply = ExportTraceServiceResponse()
    if rejected or message:
        reply.partial_success.rejected_spans, reply.partial_success.error_message = rejected, message
    return HttpResponse(reply.SerializeToString(), PROTOBUF)
