"""`packing`, loaded on first use. It is slow to set up, and most commands neither read nor write a session."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from sessions.domain.exact_json import Json

T = TypeVar("T")


@cache
def _packing() -> Any:
    return import_module("sessions.domain.packing")


def structure(value: Any, kind: type[T]) -> T:
    structured: T = _packing().structure(value, kind)
    return structured


def packer(kind: type[Any], leaving_out: set[str]) -> Callable[[Any], Json]:
    made: Callable[[], Callable[[Any], Json]] = cache(lambda: _packing().packer(kind, leaving_out))
    return lambda value: made()(value)
