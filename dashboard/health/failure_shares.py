"""Which groups of failures are more or less common on one side of a comparison."""

from dataclasses import replace
from heapq import nsmallest
from typing import NamedTuple

from dashboard.health import intervals
from dashboard.health.comparison import Contrast, Sample, contrast
from dashboard.tools.counting import tasks_by_group
from dashboard.tools.failures import Group, Groups


class GroupContrast(NamedTuple):
    group: Group
    tasks: tuple[int, int]
    contrast: Contrast
    """Of the share of tasks that had the failure."""


def failure_shares(samples: list[Sample], most: int) -> tuple[list[GroupContrast], int]:
    """The clear differences first, and then the largest. With how many groups there are in all."""
    first, second = (tasks_by_group(each.scope) for each in samples)
    tasks = {id: (count, 0) for id, count in first.items()} | {id: (first.get(id, 0), n) for id, n in second.items()}
    # Among a hundred groups, five would otherwise differ by chance.
    z = intervals.z_score(len(tasks) or 1)
    contrasts = {pair: _contrast(samples, pair, z) for pair in set(tasks.values())}
    ranks = {pair: _prominence(each, pair) for pair, each in contrasts.items()}
    ids = [id for _, id in nsmallest(most, zip(map(ranks.__getitem__, tasks.values()), tasks, strict=True))]
    sides = [[id for id in ids if id not in second], [id for id in ids if id in second]]
    found = [Groups(each.scope, side) for each, side in zip(samples, sides, strict=True)]
    groups = {group.id: group for side in found for group in side}
    shown = [id for id in ids if id in groups]
    return [GroupContrast(groups[id], tasks[id], replace(contrasts[tasks[id]], name=id)) for id in shown], len(tasks)


def _contrast(samples: list[Sample], tasks: tuple[int, int], z: float) -> Contrast:
    shares = [
        intervals.share(min(1, count / each.health.tasks), each.size, z) if each.health.tasks and each.size else None
        for count, each in zip(tasks, samples, strict=True)
    ]
    return contrast("", shares, min(each.size for each in samples), is_share=True)


def _prominence(found: Contrast, tasks: tuple[int, int]) -> tuple[bool, float]:
    return not found.is_clear, -abs(found.difference.value) if found.difference else -sum(tasks)
