"""Verify a log a part at a time: what is new, and a slice of a pass over everything. A fault raises `Refused`."""

from collections.abc import Callable
from typing import Any

from approvals.core.verifying import fault_among, keys_with_approvals
from dashboard.costs.statements.verifying import statements_fault
from sessions.access.models import Project
from sessions.infrastructure.errors import Refused
from sessions.log import verify
from sessions.log.models import Stream

# The size of a slice. docs/guides/audit.md states how long a pass takes at these rates.
MAX_RECORDS = 10_000
MAX_ROWS = 200
MAX_SEALS = 1000

Cursors = dict[str, Any]
START_OF_PASS: Cursors = {"streams": "", "seals": 0, "checkpoints": 0, "requests": ""}


def check_new(project: Project, start: int, end: int) -> None:
    """Check the seals from `start` to `end`, the segments that they added, and their sessions' approvals."""
    for first in range(start, end, MAX_SEALS):
        last = min(first + MAX_SEALS, end)
        verify.check_seals(project, first, last)
        _check_approvals(project, keys_with_approvals(project, verify.check_growth(project, first, last)))
    verify.check_checkpoints(project)


def check_slice(project: Project, cursors: Cursors) -> tuple[Cursors, int]:
    """Check the next slice of each table. Return the cursors of those with more to check, and the records read."""
    counted = verify.Verification(seals=verify.count_seals(project))
    moved = {table: _SLICES[table](project, after, counted) for table, after in cursors.items()}
    return {table: after for table, after in moved.items() if after is not None}, counted.records


def _next_streams(project: Project, after: str, counted: verify.Verification) -> str | None:
    listed = list(project.streams.filter(name__gt=after).defer("tails", "histories").order_by("name")[: MAX_ROWS + 1])
    streams, records = list[Stream](), 0
    for stream in listed[:MAX_ROWS]:
        if records < MAX_RECORDS:
            streams.append(stream)
            records += stream.record_count
    verify.check_streams(project, streams, counted)
    verify.check_markers(project, Stream.objects.filter(pk__in=[stream.pk for stream in streams]))
    _check_approvals(project, keys_with_approvals(project, streams))
    if any(stream.name == Stream.ADMINISTRATION for stream in streams) and (fault := statements_fault(project)):
        raise Refused(fault)
    return streams[-1].name if len(listed) > len(streams) else None


def _next_seals(project: Project, start: int, counted: verify.Verification) -> int | None:
    end = min(start + MAX_SEALS, counted.seals)
    verify.check_seals(project, start, end)
    return end if end < counted.seals else None


def _next_checkpoints(project: Project, after: int, _: verify.Verification) -> int | None:
    stored = list(project.checkpoints.filter(pk__gt=after).order_by("pk")[:MAX_ROWS])
    verify.check_checkpoints(project, stored)
    return stored[-1].pk if len(stored) == MAX_ROWS else None


def _next_requests(project: Project, after: str, _: verify.Verification) -> str | None:
    """Check the requests whose sessions have no stream. The others are checked with their streams."""
    requests = project.approval_requests.filter(session_id__gte=after).order_by("session_id")
    keys = list(requests.values_list("session_id", flat=True).distinct()[: MAX_ROWS + 1])
    names = {Stream.SESSION_PREFIX + key: key for key in keys}
    logged = set(project.streams.filter(name__in=names).values_list("name", flat=True))
    _check_approvals(project, {key for name, key in names.items() if name not in logged})
    return keys[-1] if len(keys) > MAX_ROWS else None


def _check_approvals(project: Project, keys: set[str]) -> None:
    if fault := fault_among(project, keys):
        raise Refused(fault)


_SLICES: dict[str, Callable[[Project, Any, verify.Verification], Any]] = {
    "streams": _next_streams,
    "seals": _next_seals,
    "checkpoints": _next_checkpoints,
    "requests": _next_requests,
}
