"""Log lines that hold no payloads. An exception's message can quote a record, so it is left out."""

import json
import logging
import re
import traceback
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
        frames = [
            f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in traceback.extract_tb(error.__traceback__)
        ]
        fields |= {"error": type(error).__name__, "stack": [*frames, type(error).__qualname__]}
    return fields
