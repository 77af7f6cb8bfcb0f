"""Log lines that hold no payloads. An exception's message can quote a record, so it is left out."""

import json
import logging
import re
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

_LINK_SECRET = re.compile(r"(?<=/accounts/link/)[^/\s]+")


class Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        line = "{time} {level} {logger}: {message}".format(**fields)
        return "\n  ".join([line, *fields.get("stack", ())])


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record))


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    message, error = record.getMessage(), record.exc_info and record.exc_info[1]
    if error:
        for quoted in filter(None, (repr(error), str(error))):
            message = message.replace(quoted, type(error).__name__)
    fields: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "process": record.process,
        "message": _LINK_SECRET.sub("…", message),
    }
    if error:
        fields |= {"error": type(error).__name__, "stack": list(_stack(error, set()))}
    return fields


def _stack(error: BaseException, seen: set[int]) -> Iterator[str]:
    """What led to it comes first, as in a traceback. A task group's own frames say nothing of what failed."""
    seen.add(id(error))
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    for earlier in (cause, *(error.exceptions if isinstance(error, BaseExceptionGroup) else ())):
        if earlier and id(earlier) not in seen:
            yield from _stack(earlier, seen)
    for frame in traceback.extract_tb(error.__traceback__):
        yield f"{frame.filename}:{frame.lineno} in {frame.name}"
    yield type(error).__qualname__
