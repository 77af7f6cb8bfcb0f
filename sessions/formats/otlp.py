"""Take an OTLP export in JSON apart into one record for each span, with its attributes as a plain object.

Exporters batch spans as they please, so only a span is the same record whichever way it came.
"""

import base64
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from sessions.domain import exact_json, limits
from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, sequence, text, whole_number
from sessions.formats import traces

SPAN = "otel.span"
KINDS = ("unspecified", "internal", "server", "client", "producer", "consumer")
STATUSES = ("unset", "ok", "error")
REMOTE_PARENT = 0x200
"""Of a span's flags."""
_LATEST_NANOSECOND = 4 * 10**18
_HEX = re.compile(r"(?:0x)?([0-9a-f]+)")
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_WORD_BREAK = re.compile(r"_([a-z])")


class TooRepetitive(ValueError):
    pass


def is_export(value: Json) -> bool:
    return "resourceSpans" in value or "resource_spans" in value or ("batches" in value and len(value) == 1)


def records_in(export: Json) -> list[Json]:
    """Its spans, except that a trace from the Agents API stays whole, since that has a format of its own."""
    export = _in_camel_case(export) if "resource_spans" in export else export
    spans, sharing = list[Json](), Sharing()
    for resource in map(mapping, sequence(export.get("resourceSpans") or export.get("batches"))):
        about = _attributes(mapping(resource.get("resource")))
        for group in map(mapping, sequence(resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans"))):
            scope, own = (
                mapping(group.get("scope") or group.get("instrumentationLibrary")),
                sequence(group.get("spans")),
            )
            shared = sharing.of(
                about, text(scope.get("name")), text(scope.get("version")), _attributes(scope), len(own)
            )
            spans += (_span(mapping(span)) | shared for span in own)
    whole = {each["trace_id"] for each in spans if any(name.startswith(traces.OURS) for name in each["attributes"])}
    kept = traces.in_export(export, lambda trace_id: _id(trace_id, 16) in whole) if whole else []
    return kept + [each for each in spans if each["trace_id"] not in whole] if kept else spans


class Sharing:
    """Each span is stored with its resource and scope, so a small export could otherwise become a vast one."""

    def __init__(self) -> None:
        self._size = 0

    def of(self, resource: Json, name: str, version: str, attributes: Json, spans: int) -> Json:
        shared = {"resource": resource, "scope": without_empty(name=name, version=version, attributes=attributes)}
        self._size += len(exact_json.dumps(shared)) * max(1, spans)
        if self._size > limits.JSON_VALUE_BYTES:
            limit = limits.JSON_VALUE_BYTES // limits.MIB
            raise TooRepetitive(f"The resources' attributes come to more than {limit} MiB once each span has a copy.")
        return shared


def without_empty(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def double(value: float) -> float | str:
    return value if math.isfinite(value) else exact_json.NON_FINITE[0 if math.isnan(value) else 1 if value > 0 else 2]


def exactly(value: Any) -> Any:
    """A number within an attribute, as it will be read back from the log."""
    return exact_json.Number(repr(value)) if isinstance(value, float) else value


def nanoseconds(value: Any) -> int | None:
    return whole_number(_integer(value), _LATEST_NANOSECOND)


def _span(span: Json) -> Json:
    status = mapping(span.get("status"))
    return {
        "object": SPAN,
        "trace_id": _id(span.get("traceId"), 16),
        "span_id": _id(span.get("spanId"), 8),
        "name": text(span.get("name")),
        "kind": _named(span.get("kind"), KINDS),
        "start_ns": _integer(span.get("startTimeUnixNano")),
        "end_ns": _integer(span.get("endTimeUnixNano")),
        "status": _named(status.get("code"), STATUSES),
        "attributes": _attributes(span),
    } | without_empty(
        parent_id=_id(span.get("parentSpanId"), 8),
        parent_is_remote=bool((whole_number(_integer(span.get("flags")), 2**32) or 0) & REMOTE_PARENT),
        status_message=text(status.get("message")),
        trace_state=text(span.get("traceState")),
        events=[
            {
                "name": text(each.get("name")),
                "at_ns": _integer(each.get("timeUnixNano")),
                "attributes": _attributes(each),
            }
            for each in map(mapping, sequence(span.get("events")))
        ],
        links=[
            {
                "trace_id": _id(each.get("traceId"), 16),
                "span_id": _id(each.get("spanId"), 8),
                "attributes": _attributes(each),
            }
            for each in map(mapping, sequence(span.get("links")))
        ],
        dropped_attributes=_integer(span.get("droppedAttributesCount")),
        dropped_events=_integer(span.get("droppedEventsCount")),
        dropped_links=_integer(span.get("droppedLinksCount")),
    )


def _id(value: Any, size: int) -> str:
    """In hex. OTLP says to write it so, but protobuf's own JSON has base64. Zeros are no id at all."""
    written = text(value)
    if (found := _HEX.fullmatch(written.lower())) and len(found[1]) <= size * 2:
        return found[1].zfill(size * 2) if found[1].strip("0") else ""
    try:
        decoded = base64.b64decode(written, altchars=b"-_", validate=True)
    except ValueError:
        return written
    return written if len(decoded) != size else decoded.hex() if any(decoded) else ""


def _integer(value: Any) -> Any:
    """OTLP writes those of 64 bits as strings."""
    return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else value


def _named(value: Any, names: tuple[str, ...]) -> str:
    """An enumeration's member, from its number or from a name such as `STATUS_CODE_ERROR`."""
    if (number := whole_number(_integer(value), len(names))) is not None:
        return names[number]
    return name if (name := text(value).rpartition("_")[2].lower()) in names else names[0]


def _attributes(holder: Json) -> Json:
    given = holder.get("attributes")
    return given if isinstance(given, dict) else dict(_pairs(given))


def _pairs(given: Any) -> Iterator[tuple[str, Any]]:
    return ((text(pair.get("key")), _value(pair.get("value"))) for pair in map(mapping, sequence(given)))


def _value(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    for kind, value in given.items():
        match kind:
            case _ if value is None:
                pass
            case "stringValue" | "boolValue" | "bytesValue":
                return value
            case "intValue":
                return _integer(value)
            case "doubleValue":
                return double(float(Decimal(value))) if isinstance(value, Decimal | int) else value
            case "arrayValue":
                return [exactly(_value(each)) for each in sequence(mapping(value).get("values"))]
            case "kvlistValue":
                return {name: exactly(each) for name, each in _pairs(mapping(value).get("values"))}
    return None


def _in_camel_case(value: Any) -> Any:
    """Attributes' own names are values here, and so are left alone."""
    if isinstance(value, dict):
        return {_WORD_BREAK.sub(lambda at: at[1].upper(), name): _in_camel_case(each) for name, each in value.items()}
    return list(map(_in_camel_case, value)) if isinstance(value, list) else value
