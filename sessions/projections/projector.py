"""Derive a session's tree, verdicts, costs and search text from its log entries."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from django.db import connection, transaction

from sessions.access.models import Project
from sessions.domain import tombstones
from sessions.domain.evidence import judge_tasks
from sessions.domain.facts import Fact
from sessions.domain.findings.actions import derive_findings
from sessions.domain.findings.triggers import check_batch
from sessions.domain.merge import merge_facts
from sessions.domain.metering import is_alone, meter_container, meter_environment, note_containers, share_minutes
from sessions.domain.pricing import charge_tasks
from sessions.domain.tasks import regroup
from sessions.domain.times import to_datetime
from sessions.domain.totals import total_up
from sessions.formats import actions, agents_api, agents_sdk, responses
from sessions.infrastructure import sql
from sessions.infrastructure.full_disk import disk_is_full
from sessions.infrastructure.live import announce
from sessions.log.models import Channel, Fingerprint, Stream
from sessions.log.segments import Entry, drop_duplicates, read_segment, read_segments
from sessions.projections.aliases import as_joined, joined_streams
from sessions.projections.costs.book import PriceBook
from sessions.projections.costs.models import ContainerUse, MeteringDue
from sessions.projections.models import Draft, Item, Session, Task
from sessions.projections.search.index import forget_texts, index_texts

# Enough to single out a few records in a full batch, without retrying every one when they all fail.
_MAX_SPLITS = 32

logger = logging.getLogger(__name__)


class Derived(NamedTuple):
    session: Session
    items: list[Item]
    """Those that the entries named."""


def derive(session: Session, entries: list[Entry], book: PriceBook) -> Derived:
    """Runs in the transaction that appended the entries. If it fails they are stored all the same."""
    parts, splits, items = [entries], 0, list[Item]()
    while parts:
        part = parts.pop()
        if part is not entries:
            session = Session.objects.get(pk=session.pk)
        if len(part) == 1 or splits == _MAX_SPLITS:
            first, last = part[0].ordinal + 1, part[-1].ordinal + 1
            with _marking_faults([session], f"record {first}" if first == last else f"records {first} to {last}"):
                items += _derive(session, part, book)
            continue
        try:
            with transaction.atomic():
                items += _derive(session, part, book)
        except Exception as error:
            if _is_the_stores_fault(error):
                raise
            # Halving finds the record at fault, so that it keeps no other out of the tree.
            parts += [part[len(part) // 2 :], part[: len(part) // 2]]
            splits += 1
    return Derived(session, items)


@contextmanager
def _marking_faults(sessions: list[Session], work: str) -> Iterator[None]:
    """Undo the work and mark its sessions."""
    try:
        with transaction.atomic():
            yield
    except Exception as error:
        if _is_the_stores_fault(error):
            raise
        fault = f"{type(error).__name__} in {work}"
        Session.objects.filter(pk__in=[session.pk for session in sessions]).update(merge_fault=fault)
        logger.exception("Session %s is marked: %s", sessions[0].key, fault)


def _is_the_stores_fault(error: Exception) -> bool:
    """A savepoint that could not be rolled back means that the connection, or the whole transaction, has gone."""
    return connection.needs_rollback or disk_is_full(error)


def _derive(session: Session, entries: list[Entry], book: PriceBook) -> list[Item]:
    buried = []
    if entries[0].origin.channel == Channel.ERASURE:
        buried, entries = tombstones.restore(session, entries[0]), [*tombstones.actions_in(entries[0]), *entries]
    facts = [(entry, fact) for entry in entries for fact in _facts(entry)]
    changes = merge_facts(session, facts)
    derive_findings(session, entries)
    index_texts(session, changes.texts)
    groups, retimed_from = ([], None) if session.erased_at else regroup(session, changes)
    judge_tasks(session, groups)
    if session.is_empty and session.environment_key:
        # Most environments have one session. Guessing so saves pricing every task again after the commit.
        list(share_minutes([group.task for group in groups if group.task.started_at], None, book))
    charge_tasks(session, [group.task for group in groups] + buried, book)
    with_containers = [group.task for group in groups if group.containers_changed]
    note_containers(session.project_id, with_containers + [task for task in buried if task.containers])
    _meter_or_mark_due(session, changes.left_environment, retimed_from, book)
    times = [entry.observed[0] for entry in entries]
    session.state.see({"first_seen": min(times)}, [-min(times)])
    # What is done to a session afterwards is no sign of life, and must not put off its retention period.
    if entries[-1].origin.channel != Channel.ACT or not session.task_count:
        session.last_seen_at = max(to_datetime(max(times)), session.last_seen_at or to_datetime(0))
    check_batch(session, facts, changes, groups)
    total_up(session, book)
    return changes.items


def _meter_or_mark_due(
    session: Session, left_environment: str | None, retimed_from: datetime | None, book: PriceBook
) -> None:
    due = {session.environment_key: retimed_from}
    if left_environment is not None:
        # Even if it seems alone there: another session may be joining in a transaction of its own.
        due = dict.fromkeys([session.environment_key, left_environment], to_datetime(0))
    elif retimed_from and session.environment_key and is_alone(session):
        charge_tasks(session, meter_environment([session], retimed_from, book), book)
        return
    marks = [
        sql.new(MeteringDue, project_id=session.project_id, environment_key=key, since=since)
        for key, since in due.items()
        if key and since
    ]
    sql.insert(MeteringDue, marks)


def _facts(entry: Entry) -> Iterator[Fact]:
    if entry.origin.channel in (Channel.ACT, Channel.ERASURE):
        return actions.read_facts(entry.record.body, entry.origin.actor, entry.ordinal)
    if entry.record.response_id:
        return responses.read_facts(entry.record.body, entry.record.response_id)
    if agents_sdk.is_record(entry.record.body):
        return agents_sdk.read_facts(entry.record.body)
    return agents_api.read_facts(entry.record.body)


def meter_due_environments(book: PriceBook | None = None) -> None:
    """Bring container minutes up to date. Called after each commit, and by the sweep in case that call was lost."""
    while due := sql.select(MeteringDue, "TRUE ORDER BY id LIMIT 200"):
        with transaction.atomic():
            _meter(due, book or PriceBook())


def _meter(due: list[MeteringDue], book: PriceBook) -> None:
    since = {(row.project_id, row.environment_key): row.since for row in sorted(due, key=lambda row: row.since)[::-1]}
    locked = Stream.objects.filter(pk__in={session.stream_id for _, session in _sharing(since)}).order_by("pk")
    locked_ids = set(locked.select_for_update().values_list("pk", flat=True))
    environments: defaultdict[tuple[int, str], dict[int, Session]] = defaultdict(dict)
    for key, session in _sharing(since):
        if session.stream_id not in locked_ids:
            return  # It joined while we waited for the locks. The rows stay due, and the next pass includes it.
        environments[session.project_id, key][session.pk] = session

    for environment in sorted(since.keys() & environments.keys()):
        sessions, key = list(environments[environment].values()), environment[1]
        with _marking_faults(sessions, "container minutes"):
            if key.startswith(ContainerUse.PREFIX):
                tasks = meter_container(key.removeprefix(ContainerUse.PREFIX), sessions, book)
            else:
                tasks = meter_environment(sessions, since[environment], book)
            _recharge(environments[environment], tasks, book)
    MeteringDue.objects.filter(pk__in=[row.pk for row in due]).delete()


def _sharing(due: Collection[tuple[int, str]]) -> Iterator[tuple[str, Session]]:
    """Each due environment or container, with each session that uses it."""
    sessions, keys = Session.objects.filter(project__in={project for project, _ in due}), {key for _, key in due}
    yield from ((session.environment_key, session) for session in sessions.filter(environment_key__in=keys))
    if ids := [key.removeprefix(ContainerUse.PREFIX) for key in keys if key.startswith(ContainerUse.PREFIX)]:
        uses = set(ContainerUse.objects.filter(key__in=ids).values_list("key", "task__session"))
        found = sessions.in_bulk({pk for _, pk in uses})
        yield from ((ContainerUse.PREFIX + id, found[pk]) for id, pk in uses if pk in found)


def _recharge(sessions: dict[int, Session], tasks: Iterable[Task], book: PriceBook) -> None:
    changed = defaultdict(list)
    for task in tasks:
        changed[sessions[task.session_id]].append(task)
    for session, own in changed.items():
        charge_tasks(session, own, book)
        total_up(session, book, retitled=False)
        announce(session.project_id, "sessions", f"session/{session.key}")


def rebuild_project(project: Project) -> Iterator[Session]:
    """Derive every session again from the log alone, each in a transaction of its own."""
    book = PriceBook()
    streams = project.streams.filter(name__startswith=Stream.SESSION_PREFIX)
    for stream_id in list(streams.order_by("pk").values_list("pk", flat=True)):
        with transaction.atomic():
            stream = streams.select_for_update().get(pk=stream_id)
            if project.aliases.filter(key=stream.name.removeprefix(Stream.SESSION_PREFIX)).exists():
                continue
            session = rebuild_session(stream, book)
        meter_due_environments(book)
        yield session


def rebuild_session(stream: Stream, book: PriceBook) -> Session:
    """The caller holds the stream's lock."""
    session = _emptied_session(stream)
    for each in (*joined_streams(session.project_id, session.key), stream):
        replay(each, session, book)
    return session


def replay(stream: Stream, session: Session, book: PriceBook) -> None:
    """Derive a stream's records into a session: its own, or the one that it has been joined to."""
    for segment in read_segments(stream):
        if entries := read_segment(segment):
            if segment.channel not in (Channel.ACT, Channel.ERASURE):
                drop_duplicates(session.stream, [entry.record for entry in entries])
            entries = entries if stream.pk == session.stream_id else list(as_joined(stream, entries))
            derive(Session.objects.get(pk=session.pk), entries, book)


def forget_session(session: Session) -> None:
    """Remove everything that was derived for it."""
    _emptied_session(session.stream).delete()


def new_session(stream: Stream) -> Session:
    key = stream.name.removeprefix(Stream.SESSION_PREFIX)
    return sql.new(Session, project_id=stream.project_id, stream=stream, key=key)


def _emptied_session(stream: Stream) -> Session:
    Fingerprint.objects.filter(stream=stream).delete()
    session = new_session(stream)
    if old := Session.objects.filter(stream=stream).first():
        forget_texts(old)
        Draft.objects.filter(item__session=old).delete()
        old.findings.all().delete()
        for derived in (old.items, old.turns, old.subagents, old.tasks, old.notes, old.labels, old.model_choices):
            derived.all().only("pk").delete()
        session.pk = old.pk
    session.save()
    return session
