"""A function call, and what came of it."""

from dataclasses import dataclass
from typing import Any

from watchbill_client import _exact
from watchbill_client._records import Json

HANDLER_FAILED = "Tool handler failed."
"""The SDK's words. An exception's own text can hold the application's secrets."""


@dataclass(frozen=True)
class Call:
    session_id: str
    call_id: str
    tool: str
    arguments: Any
    turn_id: str = ""
    agent: str | None = None
    metadata: Json | None = None
    requested_by: str | None = None
    reason: str | None = None
    inherited: bool = False
    """An earlier process may have dealt with it."""

    def parsed_arguments(self) -> Json:
        arguments = _exact.loads(self.arguments) if isinstance(self.arguments, str) else self.arguments
        if not isinstance(arguments, dict):
            raise ValueError("Function arguments must be a JSON object.")
        return arguments


@dataclass(frozen=True)
class Outcome:
    """What to tell the agent: `output` after a success, and otherwise `error`."""

    success: bool
    output: str | list[Json] | None = None
    error: str | None = None


def failure(error: str = HANDLER_FAILED) -> Outcome:
    return Outcome(False, error=error)
