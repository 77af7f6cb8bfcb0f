"""Add rows up into rollups. The rows can be rollups themselves, which is how days become a month."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

from django.db.models import BinaryField

from sessions.domain.exact_json import Json
from sessions.domain.money import to_units
from sessions.projections.daily.models import Rollup
from sessions.projections.daily.number_lists import run_of, unpacked

_LARGEST = 2**63 - 1
_PLACE = ("id", "project", "period", "quarter_hour")


def columns_of(model: type[Rollup]) -> list[str]:
    return [*model.SAME, *_combining(model)]


def added_up(model: type[Rollup], rows: Iterable[Json]) -> Iterator[Json]:
    """Each row has the model's columns. In place of a packed list, it can have the numbers."""
    sets, same, combining = defaultdict(list), itemgetter(*model.SAME), _combining(model)
    for row in rows:
        sets[same(row), model.kind_of(row)].append(row)
    pending = list(sets.values())
    while pending:
        alike = pending.pop()
        combined = {name: combine([row[name] for row in alike]) for name, combine in combining.items()}
        if len(alike) > 1 and any(map(_is_too_large, combined.values())):
            pending += alike[::2], alike[1::2]
        else:
            yield {name: alike[0][name] for name in model.SAME} | combined


@cache
def _combining(model: type[Rollup]) -> dict[str, Callable[[list[Any]], Any]]:
    fields = [each for each in model._meta.fields if each.name not in (*_PLACE, *model.SAME)]
    usual: dict[str, Any] = {each.name: _packed if isinstance(each, BinaryField) else _sum for each in fields}
    return usual | dict.fromkeys(model.LEAST, min) | dict.fromkeys(model.MOST, _most)


def _sum(values: list[Any]) -> Any:
    return None if values[0] is None else sum(values)


def _most(values: list[Any]) -> Any:
    return max((each for each in values if each is not None), default=None)


def _packed(lists: list[Any]) -> bytes:
    return run_of(chain.from_iterable(unpacked(each) if isinstance(each, bytes) else each for each in lists)).tobytes()


def _is_too_large(total: object) -> bool:
    """For its column, which holds up to nine million dollars."""
    return isinstance(total, int | Decimal) and abs(to_units(total) if isinstance(total, Decimal) else total) > _LARGEST
