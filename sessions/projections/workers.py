"""Processes that project what a large import appends, while it goes on reading.

Each is told which streams to take, and reads their records from the log. If one dies, the importer does its work.
"""

import gc
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import cycle

from django.db import transaction

from sessions.access.models import Project
from sessions.infrastructure import redis_sender
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.projections.costs.book import hold_own_prices
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.locking import catch_up_each, lock_sessions
from sessions.projections.models import Session
from sessions.projections.projector import RECORDS_AT_ONCE, Work, context_for, outcome_of, project_entries

MAX_WORKERS = 3
"""One importer cannot keep more than this busy."""
_START = "import django; django.setup(); from sessions.projections.workers import serve; serve()"


class Workers:
    def __init__(self) -> None:
        count = max(1, min(MAX_WORKERS, (os.cpu_count() or 1) - 1))
        # They import from where this process does, and never from the folder of captures that it was started in.
        command, env = [sys.executable, "-P", "-c", _START], os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        # In sessions of their own, so that Ctrl-C interrupts only the importer, which then finishes with them.
        self._processes = [
            subprocess.Popen(command, env=env, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
            for _ in range(count)
        ]
        self._turns, self._given = cycle(self._processes), list[list[int]]()

    def give(self, stream_ids: list[int]) -> None:
        self._given.append(stream_ids)
        if (pipe := next(self._turns).stdin) and stream_ids:
            with suppress(BrokenPipeError):
                pipe.write(" ".join(map(str, stream_ids)).encode() + b"\n")

    def finish(self) -> None:
        """Return once everything that was given is projected. This process works back from the newest."""
        for process in self._processes:
            assert process.stdin
            process.stdin.close()
        for stream_ids in reversed(self._given):
            project_streams(stream_ids)
        for process in self._processes:
            process.wait()


def serve() -> None:
    gc.set_threshold(20_000)  # As the command that started it does.
    for line in sys.stdin:
        project_streams(list(map(int, line.split())))
    redis_sender.finish()


def project_streams(stream_ids: list[int]) -> None:
    """New sessions are projected before any lock is taken, so that the importer is kept waiting only to save them."""
    behind = Stream.objects.filter(pk__in=stream_ids, unprojected_from__isnull=False)
    new = Session.objects.filter(stream__in=behind, last_seen_at=None, stream__record_count__lte=RECORDS_AT_ONCE)
    if sessions := list(new.select_related("stream", "project")):
        _project_new(sessions[0].project, sessions)
    list(catch_up_each(behind))


def _project_new(project: Project, sessions: list[Session]) -> None:
    prices, context, ready = hold_own_prices(project.pk), context_for(project), []
    for session in sessions:
        work = Work(session, list(read_entries(session.stream)))
        with suppress(Exception):  # It is then projected in the usual way, which finds the record at fault.
            work.outcome = outcome_of(work, context)
            ready.append(work)
    if not ready:
        return
    with transaction.atomic():
        locked, origin, batch = (
            lock_sessions(project, [each.session.key for each in ready]),
            ready[0].entries[0].origin,
            [],
        )
        if hold_own_prices(project.pk) != prices:
            return  # They changed before the locks were taken, so the caller projects these again.
        for work in ready:
            now = locked[work.session.key]
            same = now.stream_id == work.session.stream_id and now.stream.record_count == len(work.entries)
            if same and now.is_empty and now.stream.unprojected_from == 0 and work.entries[-1].origin == origin:
                batch.append(replace(work, session=now))
        Stream.objects.filter(pk__in=[work.session.stream_id for work in batch]).update(unprojected_from=None)
        project_entries(project, batch, origin)
    meter_due_environments()
