"""A function call, and what came of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from watchbill_client import _exact
from watchbill_client._records import Json

Found = TypeVar("Found")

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
    namespace: str | None = None

    def handler_in(self, handlers: Mapping[str, Found]) -> Found | None:
        """Find the call's handler by NAMESPACE.NAME, or else by NAME."""
        qualified = f"{self.namespace}.{self.tool}"
        return handlers.get(qualified if self.namespace and qualified in handlers else self.tool)

    def parsed_arguments(self) -> Json:
        arguments = _exact.loads(self.arguments) if isinstance(self.arguments, str) else self.arguments
        if not isinstance(arguments, dict):
            raise ValueError("Function arguments must be a JSON object.")
        return arguments


def namespace_of(item: Json) -> str | None:
    """Return a call's namespace, if it has one.

    A deferred function that is in no namespace is given its own name as one.
    """
    return None if item.get("namespace") == item.get("name") else item.get("namespace") or None


@dataclass(frozen=True)
class Outcome:
    """What to tell the agent: `output` after a success, and otherwise `error`."""

    success: bool
    output: str | list[Json] | None = None
    error: str | None = None


def failure(error: str = HANDLER_FAILED) -> Outcome:
    return Outcome(False, error=error)
