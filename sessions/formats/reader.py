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

from sessions.formats import exact_json, limits
from sessions.formats.exact_json import Json
from sessions.formats.lenient import label

GZIP_MAGIC = b"\x1f\x8b"
DAMAGED_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)

_SEPARATORS = re.compile(r"[\s,\[\]\x1a\x1e\ufeff]*")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_SSE_FIELD = re.compile(r"[ \t]*(data:|event:|id:|retry:|:) ?")
_HTTP_STATUS = re.compile(r"HTTP/[\d.]+ \d{3}")
_HTTP_HEADER = re.compile(r"(?!data:)[\w-]+:")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True, slots=True)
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
            if field := _SSE_FIELD.match(line):
                if field[1] == "data:" and line[field.end() :].strip() != "[DONE]":
                    yield from self._objects_in(line[field.end() :], in_event=True)
            elif _HTTP_STATUS.match(line):
                self._skip_headers()
            else:
                yield from self._objects_in(line, in_event=False)
        if self.open_arrays > 0:
            yield Refusal(self.lines.number, "The JSON array is never closed, so the file may be cut off.")

    def _skip_headers(self) -> None:
        """`curl -i` saves the response's headers above its body."""
        while _HTTP_HEADER.match(line := self.lines.next()):
            pass
        self.lines.put_back(line)

    def _objects_in(self, text: str, *, in_event: bool) -> Iterator[Found | Refusal]:
        number, position, counted, extended = self.lines.number, 0, 0, False
        while True:
            start = cast(re.Match[str], _SEPARATORS.match(text, position)).end()
            if start < len(text) and text[start] != "{":
                yield Refusal(
                    number, f"Expected a JSON object or a server-sent event, but found {_quote(text, start)}."
                )
                return
            self.open_arrays += text.count("[", position, start) - text.count("]", position, start)
            if start == len(text):
                return
            number, counted = number + text.count("\n", counted, start), start
            try:
                value, position = exact_json.decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                if not extended and (error.pos >= len(text.rstrip()) or text[start:].strip() == "{"):
                    text = self._whole_value(text[start:], _indent(text), in_event=in_event)
                    position, counted, extended = 0, 0, True
                    continue
                yield Refusal(number + text.count("\n", start, min(error.pos, len(text.rstrip()))), _why(error))
                return
            except RecursionError:
                yield _too_deep(number)
                return
            except ValueError as error:
                yield Refusal(number, f"A number cannot be read: {str(error).partition(':')[0]}.")
                return
            yield _checked(number, value, text[start:position])

    def _whole_value(self, first: str, indent: int, *, in_event: bool) -> str:
        """Add the lines over which an object continues, stopping early where a new record plainly starts."""
        parts, size, unclosed = [first], len(first), _brackets_opened(first)
        while unclosed > 0 and (line := self.lines.next()):
            field = _SSE_FIELD.match(line)
            content = line[field.end() :] if field else line
            starts_object = content.lstrip().startswith("{") and _indent(content) <= indent
            expects_element = (
                len(parts) > 1 and parts[-1].rstrip().endswith(("[", ",")) and _indent(parts[-1]) <= indent
            )
            same_kind = bool(field and field[1] == "data:") if in_event else not field
            if not same_kind or (starts_object and not expects_element):
                self.lines.put_back(line)
                break
            parts.append(content)
            size, unclosed = size + len(content), unclosed + _brackets_opened(content)
            if size > limits.JSON_VALUE_BYTES:
                raise _TooLong
        return "".join(parts)


def _checked(line: int, value: Json, source: str) -> Found | Refusal:
    size = len(source)
    if not source.isascii():
        if _UNDECODED_BYTE.search(source):
            return Refusal(line, "The text is not valid UTF-8. Save the capture as UTF-8 or UTF-16.")
        size = len(source.encode(errors="replace"))
    if size > limits.RECORD_BYTES:
        return Refusal(line, f"The record is larger than {limits.RECORD_BYTES // limits.MIB} MiB.", past_limit=True)
    if source.count("{") + source.count("[") > limits.NESTING and exact_json.depth(value) > limits.NESTING:
        return _too_deep(line)
    return Found(line, value, size)


def _too_deep(line: int) -> Refusal:
    return Refusal(line, f"The record is nested more than {limits.NESTING} levels deep.", past_limit=True)


def _why(error: json.JSONDecodeError) -> str:
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated string"):
        return "The JSON is cut off before its end."
    return (
        f"Invalid JSON at column {error.colno}: {error.msg.removesuffix(' at')}, near {_quote(error.doc, error.pos)}."
    )


def _quote(text: str, start: int) -> str:
    return repr(label(text[start : start + 30].partition("\n")[0]))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _brackets_opened(line: str) -> int:
    bare = _STRING.sub("", line)
    return bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
