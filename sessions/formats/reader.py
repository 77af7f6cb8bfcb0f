"""Find the JSON objects in a capture, whichever way it was saved.

Brackets and commas between objects count as mere separators. That one rule reads JSON Lines, arrays and
concatenated values alike, an object at a time, so damage in one place costs no other record.
"""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from sessions.domain import exact_json, limits
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label, mapping
from sessions.formats.otlp import is_export

GZIP_MAGIC = b"\x1f\x8b"
DAMAGED_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)
_NOT_CAPTURES = {
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF8"): "This is an image, not a capture.",
    (b"RIFF", b"ID3", b"OggS"): "This is a picture, sound or video, not a capture.",
    (b"%PDF",): "This is a PDF, not a capture.",
    (b"SQLite format",): "This is a database, not a capture.",
    (b"PK\x03\x04", b"PK\x05\x06"): "This is a zip archive or an office document. Import the captures in it, unpacked.",
    (
        b"7z\xbc\xaf",
        b"\xfd7zXZ",
        b"BZh",
        b"\x28\xb5\x2f\xfd",
        b"Rar!",
    ): "Of compressed files, only gzip is read. Unpack it first.",
}

_SEPARATORS = re.compile(r"[\s,\[\]\x1a\x1e\ufeff]*")
_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_STRING_OR_BRACE = re.compile(rf"{_STRING.pattern}|[{{}}]")
_PLAIN_ELEMENT = re.compile(rf"(?:{_STRING.pattern}|null|true|false|NaN|-?Infinity|-?\d[\d.eE+-]*+)(?=\s*+[,\]])")
_OPEN_PAGE = re.compile(r'"data"\s*:\s*\[\s*$')
_SSE_FIELD = re.compile(r"[ \t]*(data:|event:|id:|retry:|:) ?")
_HTTP_STATUS = re.compile(r"HTTP/[\d.]+ \d{3}")
_HTTP_HEADER = re.compile(r"(?!data:)[\w-]+:")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_REST_UNREAD = " The rest of this JSON value was not read."
END_OF_STREAM = "[DONE]"


@dataclass(slots=True)
class Found:
    line: int
    value: Json
    size: int


@dataclass(frozen=True, slots=True)
class Refusal:
    line: int
    reason: str
    past_limit: bool = False


class _TooLong(Exception):
    pass


def read_objects(capture: io.BufferedReader) -> Iterator[Found | Refusal]:
    if reason := next((why for starts, why in _NOT_CAPTURES.items() if capture.peek(16).startswith(starts)), None):
        yield Refusal(1, reason)
        return
    lines = _Lines()
    try:
        lines.open(capture)
        yield from _Scanner(lines).scan()
    except _TooLong:
        limit = limits.JSON_VALUE_BYTES // limits.MIB
        reason = f"One JSON value is larger than {limit} MiB, so reading stopped. Save the capture as JSON Lines."
        yield Refusal(lines.number, reason, past_limit=True)
    except DAMAGED_GZIP:
        yield Refusal(lines.number + 1, "The gzip data is damaged or cut off here, so reading stopped.")
    except UnicodeError:
        yield Refusal(lines.number + 1, "The text is damaged or cut off here, so reading stopped.")
    finally:
        lines.release()


class _Lines:
    """Numbered lines of text, with one line of look-ahead."""

    def __init__(self) -> None:
        self.number = 0
        self._returned = ""
        self._text: io.TextIOWrapper[Any] = io.TextIOWrapper(io.BytesIO(), "utf-8")

    def open(self, capture: io.BufferedReader) -> None:
        source = gzip.GzipFile(fileobj=capture) if capture.peek(2).startswith(GZIP_MAGIC) else capture
        encoding = json.detect_encoding(source.peek(4)[:4])
        self._text = io.TextIOWrapper(source, encoding, errors="surrogateescape")

    def release(self) -> None:
        """Leave the file open for its owner, which a discarded wrapper would not."""
        self._text.detach()

    def next(self) -> str:
        line, self._returned = self._returned or self._text.readline(limits.JSON_VALUE_BYTES + 1), ""
        self.number += bool(line)
        if len(line) > limits.JSON_VALUE_BYTES:
            raise _TooLong
        return line.removeprefix("\ufeff")

    def put_back(self, line: str) -> None:
        self._returned = line
        self.number -= bool(line)


class _Scanner:
    def __init__(self, lines: _Lines) -> None:
        self.lines = lines
        self.open_arrays = 0

    def scan(self) -> Iterator[Found | Refusal]:
        while line := self.lines.next():
            if (value := _only_object(line)) is not None:
                yield from _checked(self.lines.number, value, line.rstrip())
            elif field := _SSE_FIELD.match(line):
                if field[1] == "data:" and line[field.end() :].strip() != END_OF_STREAM:
                    yield from self._objects_in(line[field.end() :], in_event=True)
            elif _HTTP_STATUS.match(line):
                self._skip_headers()
            elif not line.startswith(END_OF_STREAM):
                yield from self._objects_in(line, in_event=False)
        if self.open_arrays > 0:
            yield Refusal(self.lines.number, "The JSON array is never closed, so the file may be cut off.")

    def _skip_headers(self) -> None:
        """`curl -i` saves the response's headers above its body."""
        while _HTTP_HEADER.match(line := self.lines.next()):
            pass
        self.lines.put_back(line)

    def _objects_in(self, text: str, *, in_event: bool) -> Iterator[Found | Refusal]:
        number, position, counted, line_start = self.lines.number, 0, 0, 0
        extended = damaged = False
        while True:
            start = cast(re.Match[str], _SEPARATORS.match(text, position)).end()
            opened = text.count("[", position, start) - text.count("]", position, start)
            number += text.count("\n", counted, start) if start < len(text) else 0
            line_start, counted = text.rfind("\n", counted, start) + 1 or line_start, start
            if start < len(text) and text[start] != "{":
                reason = f"Expected a JSON object or a server-sent event, but found {_quote(text, start)}."
                element = _PLAIN_ELEMENT.match(text, start) if self.open_arrays + opened > 0 else None
                if not element:
                    yield Refusal(number, reason + (_REST_UNREAD if position and "{" in text[start:] else ""))
                    return
                yield Refusal(number, reason)
                self.open_arrays, position = self.open_arrays + opened, element.end()
                continue
            self.open_arrays += opened
            if start == len(text):
                return
            if not damaged:
                try:
                    value, position = exact_json.capture_decoder.raw_decode(text, start)
                except (ValueError, RecursionError) as error:
                    if not extended and isinstance(error, json.JSONDecodeError) and _at_end(error):
                        text = self._whole_value(text[start:], _indent(text), in_event=in_event)
                        position, counted, line_start, extended = 0, 0, -start, True
                        continue
                    damaged = True
                else:
                    yield from _checked(number, value, text[start:position])
                    continue
            # An error costs as much as all the text before it, so after the first each object is cut out to be read.
            position = _object_end(text, start)
            yield from _read_alone(number, start - line_start, text[start:position])

    def _whole_value(self, first: str, indent: int, *, in_event: bool) -> str:
        """Add the lines over which an object continues, stopping early where a new record plainly starts."""
        parts, size, unclosed = [first], len(first), _brackets_opened(first)
        while unclosed > 0 and (line := self.lines.next()):
            field = _SSE_FIELD.match(line)
            content = line[field.end() :] if field else line
            starts_object = content.lstrip().startswith("{") and _indent(content) <= indent
            same_kind = bool(field and field[1] == "data:") if in_event else not field
            if not same_kind or (starts_object and not _expects_object(parts, indent, in_event=in_event)):
                self.lines.put_back(line)
                break
            parts.append(content)
            size, unclosed = size + len(content), unclosed + _brackets_opened(content)
            if size > limits.JSON_VALUE_BYTES:
                raise _TooLong
        return "".join(parts)


def _only_object(line: str) -> Json | None:
    """A quick way for the usual line."""
    try:
        return exact_json.quick_loads(line) if line.startswith("{") else None
    except (ValueError, RecursionError):
        return None


def _expects_object(parts: list[str], indent: int, *, in_event: bool) -> bool:
    """Whether an unindented object on the next line belongs to these lines, which may instead have been cut off."""
    last = parts[-1].rstrip()
    if in_event:
        return last.endswith(("[", ",", ":"))
    if len(parts) == 1:
        return bool(_OPEN_PAGE.search(last[-40:]))
    return last.endswith(("[", ",")) and _indent(last) <= indent


def _object_end(text: str, start: int) -> int:
    unclosed = 0
    for token in _STRING_OR_BRACE.finditer(text, start):
        unclosed += (token[0] == "{") - (token[0] == "}")
        if not unclosed:
            return token.end()
    return len(text)


def _read_alone(line: int, offset: int, source: str) -> list[Found | Refusal]:
    try:
        return _checked(line, exact_json.capture_decoder.decode(source), source)
    except json.JSONDecodeError as error:
        return [Refusal(line + source.count("\n", 0, min(error.pos, len(source.rstrip()))), _why(error, offset))]
    except RecursionError:
        return [_too_deep(line)]
    except ValueError as error:
        return [Refusal(line, f"A number cannot be read: {str(error).partition(':')[0]}.")]


def _checked(line: int, value: Json, source: str) -> list[Found | Refusal]:
    size = len(source)
    if not source.isascii():
        if _UNDECODED_BYTE.search(source):
            return [Refusal(line, "The text is not valid UTF-8. Save the capture as UTF-8 or UTF-16.")]
        size = len(source.encode(errors="replace"))
    if source.count("{") + source.count("[") > limits.NESTING and exact_json.depth(value) > limits.NESTING:
        return [_too_deep(line)]
    return [Found(line, value, size)] if size <= limits.RECORD_BYTES else _within_limit(line, value, size)


def _within_limit(line: int, value: Json, size: int) -> list[Found | Refusal]:
    """A list page, bare or in an envelope, is no record. The limit is on each of its elements."""
    if is_export(value):  # Nor is an export, whose spans are measured once it has been taken apart.
        return [Found(line, value, size)]
    too_large = f"is larger than {limits.RECORD_BYTES // limits.MIB} MiB."
    inner = [] if "type" in value or "object" in value else [(key,) for key in ("event", "data")]
    for path in [(), *inner]:
        page, path = mapping(value.get(path[0])) if path else value, (*path, "data")
        is_page = page.get("object") == "list" and isinstance(page.get("data"), list)
        if is_page and _fits(exact_json.with_value(value, path, [])):
            kept, refused = [], []
            for number, element in enumerate(page["data"], 1):
                if _fits(element):
                    kept.append(element)
                else:
                    refused.append(Refusal(line, f"Record {number} of the list {too_large}", past_limit=True))
            return [*refused, Found(line, exact_json.with_value(value, path, kept), size)]
    return [Refusal(line, f"The record {too_large}", past_limit=True)]


def _fits(value: Any) -> bool:
    written = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return len(written.encode(errors="replace")) <= limits.RECORD_BYTES


def _too_deep(line: int) -> Refusal:
    return Refusal(line, f"The record is nested more than {limits.NESTING} levels deep.", past_limit=True)


def _at_end(error: json.JSONDecodeError) -> bool:
    return error.pos >= len(error.doc.rstrip())


def _why(error: json.JSONDecodeError, offset: int) -> str:
    if _at_end(error) or error.msg.startswith("Unterminated string"):
        return "The JSON is cut off before its end."
    column = error.colno + (offset if error.lineno == 1 else 0)
    return f"Invalid JSON at column {column}: {error.msg.removesuffix(' at')}, near {_quote(error.doc, error.pos)}."


def _quote(text: str, start: int) -> str:
    return repr(label(text[start : start + 30].partition("\n")[0]))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _brackets_opened(line: str) -> int:
    bare = _STRING.sub("", line)
    return bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
