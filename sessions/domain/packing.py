"""Between the domain's typed values and the plain JSON values in which they are stored."""

from collections.abc import Callable
from dataclasses import fields
from datetime import datetime
from decimal import Decimal
from typing import Any

from cattrs import Converter
from cattrs.gen import make_dict_unstructure_fn, override
from cattrs.strategies import configure_tagged_union

from sessions.domain.exact_json import Json
from sessions.domain.merging import Rank
from sessions.domain.notes import NoteFacts

_converter = Converter(omit_if_default=True, detailed_validation=False)
_converter.register_unstructure_hook_func(lambda kind: kind in (Any, Json, dict[str, Rank]), lambda value: value)
_converter.register_structure_hook(Decimal, lambda value, _: value)
_converter.register_structure_hook(
    datetime, lambda value, _: datetime.fromisoformat(value) if isinstance(value, str) else value
)
configure_tagged_union(NoteFacts, _converter)

structure = _converter.structure


def packer(kind: type[Any], leaving_out: set[str]) -> Callable[[Any], Json]:
    omitted: Any = {each.name: override(omit=True) for each in fields(kind) if each.name in leaving_out}
    return make_dict_unstructure_fn(kind, _converter, _cattrs_omit_if_default=True, **omitted)
