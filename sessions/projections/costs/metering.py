"""Container minutes cross sessions. Those of a shared environment are worked out after the commit, from a due row."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from django.db import connection, transaction
from django.db.models import Q

from sessions.domain import rows
from sessions.domain.metering import meter_container, meter_environment
from sessions.domain.prices import PriceBook
from sessions.domain.pricing import Bill
from sessions.domain.state import State
from sessions.domain.times import EPOCH
from sessions.domain.totals import total_up
from sessions.infrastructure import sql
from sessions.infrastructure.live import announce
from sessions.log.models import Stream
from sessions.projections.costs.book import price_book
from sessions.projections.costs.models import ContainerUse, MeteringDue
from sessions.projections.faults import marking_faults
from sessions.projections.loading import load_state
from sessions.projections.models import Session, Task
from sessions.projections.saving import Saving, save_states

_SHARED = f"""SELECT environment_key FROM {Session._meta.db_table} WHERE project_id = %s AND environment_key IN %s
              GROUP BY environment_key HAVING COUNT(*) > 1"""


def mark_due(project_id: int, batch: Saving) -> bool:
    """For states that have just been saved. Return whether anything is due."""
    due, if_shared = list[tuple[str, datetime]](), list[tuple[str, datetime]]()
    for _, state in batch:
        key, left = state.session.environment_key, state.saved_session["environment_key"]
        saved, held = state.tasks.saved, {key: vars(task) for key, task in state.tasks.held.items()}
        pairs = [(saved.get(each, {}), held.get(each, {})) for each in saved.keys() | held.keys()]
        for old, new in pairs:
            if (old.get("containers") or {}) != (new.get("containers") or {}):
                due += [
                    (ContainerUse.PREFIX + id, EPOCH) for id in {*old.get("containers", ()), *new.get("containers", ())}
                ]
        due += [(left, EPOCH)] if left and left != key else []
        retimed = [pair for pair in pairs if left != key or _times(pair[0]) != _times(pair[1])]
        if key and (starts := [task["started_at"] for pair in retimed for task in pair if task.get("started_at")]):
            # On PostgreSQL, another session may be joining the environment in a transaction that this one cannot see.
            (due if left != key and connection.vendor != "sqlite" else if_shared).append((key, min(starts)))
    shared = {key for (key,) in sql.fetch(_SHARED, project_id, [key for key, _ in if_shared])}
    due += [each for each in if_shared if each[0] in shared]
    sql.insert_fields(MeteringDue, [{"project_id": project_id, "environment_key": key, "since": at} for key, at in due])
    return bool(due)


def _times(task: dict[str, datetime]) -> object:
    return task.get("started_at"), task.get("ended_at")


def meter_due_environments() -> None:
    """Bring container minutes up to date. Called after a commit, and by the sweep in case that call was lost."""
    while due := sql.select(MeteringDue, "TRUE ORDER BY id LIMIT 200"):
        with transaction.atomic():
            _meter(due)


def _meter(due: list[MeteringDue]) -> None:
    since = {(row.project_id, row.environment_key): row.since for row in sorted(due, key=lambda row: row.since)[::-1]}
    users = _users(since)
    # One that is alone metered itself, unless another has left or the time is a container's.
    since = {place: at for place, at in since.items() if len(users[place]) > 1 or (users[place] and at == EPOCH)}
    streams = {stream for place in since for stream in users[place].values()}
    locked = set(Stream.objects.filter(pk__in=streams).order_by("pk").select_for_update().values_list("pk", flat=True))
    users = _users(since)
    if any(stream not in locked for place in since for stream in users[place].values()):
        return  # It joined while we waited for the locks. The rows stay due, and the next pass includes it.
    for (project_id, key), at in sorted(since.items()):
        ids, book = list(users[project_id, key]), price_book(project_id)
        with marking_faults(ids, "container minutes"):
            if key.startswith(ContainerUse.PREFIX):
                _meter_container(key.removeprefix(ContainerUse.PREFIX), ids, book)
            else:
                _meter_environment(ids, at, book)
    sql.delete(MeteringDue, "id IN %s", [row.pk for row in due])


def _users(due: Collection[tuple[int, str]]) -> defaultdict[tuple[int, str], dict[int, int]]:
    """For each environment or container, the id of each session that uses it, with its stream's."""
    users: defaultdict[tuple[int, str], dict[int, int]] = defaultdict(dict)
    projects, keys = {project for project, _ in due}, {key for _, key in due}
    sessions = Session.objects.filter(project__in=projects, environment_key__in=keys)
    for project, key, pk, stream in sessions.values_list("project", "environment_key", "pk", "stream"):
        users[project, key][pk] = stream
    ids = [key.removeprefix(ContainerUse.PREFIX) for key in keys if key.startswith(ContainerUse.PREFIX)]
    uses = ContainerUse.objects.filter(key__in=ids)
    for project, id, pk, stream in uses.values_list("task__project", "key", "task__session", "task__session__stream"):
        users[project, ContainerUse.PREFIX + id][pk] = stream
    return users


def _meter_environment(session_ids: list[int], since: datetime, book: PriceBook) -> None:
    started = Task.objects.filter(session__in=session_ids).exclude(started_at=None)
    last_before = started.filter(dated_at__lt=since).order_by("-dated_at", "-metered_until", "-metered_micros")[:1]
    later = started.filter(dated_at__gte=since)
    batch = _load(Q(pk__in=later.values("session")) | Q(pk__in=last_before.values("session")))
    _recharge(batch, meter_environment([state for _, state in batch], since, book), book)


def _meter_container(id: str, session_ids: list[int], book: PriceBook) -> None:
    batch = _load(Q(pk__in=session_ids))
    tasks = list(ContainerUse.objects.filter(key=id, task__session__in=session_ids).values_list("task", flat=True))
    users = [(state, task) for _, state in batch for task in state.tasks.where(id=tasks)]
    _recharge(batch, meter_container(id, users, book), book)


def _load(sessions: Q) -> Saving:
    return [(session, load_state(session)) for session in Session.objects.filter(sessions)]


def _recharge(batch: Saving, metered: Iterable[tuple[State, rows.Task]], book: PriceBook) -> None:
    changed = set()
    for state, task in list(metered):
        Bill(state.session, task, book)
        changed.add(state)
    if batch := [(session, state) for session, state in batch if state in changed]:
        for session, state in batch:
            total_up(state, book)
            announce(session.project_id, "sessions", f"session/{session.key}")
        save_states(batch)
