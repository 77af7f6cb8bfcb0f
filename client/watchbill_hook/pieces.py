"""Cut a rollout into pieces that Watchbill can each read alone."""

import json
from typing import BinaryIO, NamedTuple

_CONTEXT = ("task_started", "turn_context", "thread_settings_applied", "token_usage_record", "token_count")
"""The latest line of each of these kinds gives the turn, the model, the service tier and the tokens so far."""


class Position(NamedTuple):
    offset: int = 0
    context: dict[str, int] = {}
    """Where those lines start, by kind."""

    def after(self, lines: list[bytes]) -> "Position":
        offset, context = self.offset, dict(self.context)
        for line in lines:
            if (kind := _kind_of(line)) in _CONTEXT:
                context[kind] = offset
            offset += len(line)
        return Position(offset, context)

    def is_in(self, file: BinaryIO) -> bool:
        """Whether a line still ends at this position, as it may not if the file has been rewritten."""
        file.seek(max(self.offset - 1, 0))
        return not self.offset or file.read(1) == b"\n"


def new_lines(file: BinaryIO, position: Position, size: int) -> list[bytes]:
    """Read about `size` bytes of whole lines. Codex may be in the middle of writing the last."""
    file.seek(position.offset)
    return [line for line in file.readlines(size) if line.endswith(b"\n")]


def context_lines(file: BinaryIO, position: Position) -> list[bytes]:
    """Return the earlier lines that a piece repeats. The file's first says whose thread it is."""
    lines = []
    for offset in sorted({0, *position.context.values()}) if position.offset else ():
        file.seek(offset)
        lines.append(file.readline())
    return lines


def _kind_of(line: bytes) -> str:
    try:
        record = json.loads(line)
        return str(record["payload"]["type"] if record["type"] == "event_msg" else record["type"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
