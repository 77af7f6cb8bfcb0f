"""Read captures into the store in short transactions and constant memory, and report what became of each record."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from io import BufferedReader
from itertools import islice
from typing import cast

from sessions.access.models import Project
from sessions.domain.lenient import label
from sessions.domain.limits import MIB
from sessions.domain.records import SESSION_ID, SESSION_ID_RULE, Origin, Record
from sessions.formats.arrivals import Arrival
from sessions.formats.envelopes import HOW_TO_NAME_A_SESSION, left_over, unwrap
from sessions.formats.lanes import Lanes
from sessions.formats.reader import Found, Refusal, read_objects
from sessions.formats.registry import format_of
from sessions.infrastructure.encrypted_files import encrypted_spool
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.plans import in_project
from sessions.ingest.batching import BATCH_RECORDS, in_batches, sharing_transactions
from sessions.ingest.joining import in_chains
from sessions.ingest.redaction import Redactor
from sessions.ingest.report import Report
from sessions.ingest.storing import Batch, Ingested, ingest
from sessions.projections.aliases import aliases_of
from sessions.projections.backlog import project_posted
from sessions.projections.models import Turn
from sessions.projections.projector import refresh_settings
from sessions.projections.workers import Workers

BATCH_BYTES = 8 * MIB
BUFFERED_BATCHES = 5


class Import:
    """Call `read` for each capture, then `finish`."""

    def __init__(
        self,
        project: Project,
        origin: Origin,
        default_session: str = "",
        *,
        parallel: bool = False,
        deferred: bool = False,
        joins: bool = True,
    ) -> None:
        """With `parallel`, a large import is projected in other processes. If `deferred`, that is left for later.

        Without `joins`, the `default_session` is only for records that can have no session otherwise.
        """
        if default_session and not SESSION_ID.fullmatch(default_session):
            raise Refused(SESSION_ID_RULE)
        self.project, self.origin, self.default_session = project, origin, default_session
        self.report, self._mask, self._joins = Report(), Redactor(project).mask, joins
        self._buffer: defaultdict[str, list[Record]] = defaultdict(list)
        self._records = self._bytes = self._flushes = 0
        self._parallel, self._deferred, self._workers = parallel, deferred, cast(Workers | None, None)
        # An item that names no session waits here until the end, because its turn may still come.
        self._unplaced = encrypted_spool(BATCH_BYTES)

    def read(
        self, capture: BufferedReader, file_name: str = "", on_progress: Callable[[], object] = lambda: None
    ) -> bool:
        """Return whether the capture held anything."""
        held_anything = self._read_to_end(capture, file_name, lanes := Lanes(), on_progress)
        # Responses are often saved one to a file, and those that come in reverse are cheaper to join all at once.
        if not (file_name and lanes.latest):
            self._flush(on_progress)
        return held_anything

    def _read_to_end(
        self, capture: BufferedReader, file_name: str, lanes: Lanes, on_progress: Callable[[], object] = lambda: None
    ) -> bool:
        try:
            return self.read_more(capture, file_name, lanes, on_progress)
        finally:  # A live stream that is interrupted cannot be read again.
            for each in left_over(lanes):
                self._take(each, file_name)

    def read_more(
        self,
        part: BufferedReader,
        file_name: str,
        lanes: Lanes,
        on_progress: Callable[[], object] = lambda: None,
        *,
        lines_before: int = 0,
    ) -> bool:
        """Read a part of a capture that may go on. `lanes` remembers the parts before."""
        found = None
        for found in read_objects(part):
            found = replace(found, line=found.line + lines_before) if lines_before else found
            for each in (
                [found] if isinstance(found, Refusal) else unwrap(found, self.default_session, lanes, joins=self._joins)
            ):
                self._take(each, file_name)
            self._bytes += 0 if isinstance(found, Refusal) else found.size
            if self._records >= BATCH_RECORDS * BUFFERED_BATCHES or self._bytes >= BATCH_BYTES:
                self._workers = self._workers or (Workers() if self._parallel else None)
                self._flush(on_progress)
        return found is not None

    def add(self, values: Iterable[Found]) -> None:
        """For records that have been read already, and that need no others to say where they belong."""
        lanes = Lanes()
        for found in values:
            for each in unwrap(found, self.default_session, lanes):
                self._take(each, "")

    @staticmethod
    def together(captures: Mapping["Import", BufferedReader]) -> list[Report]:
        """Import one sender's small captures in as few transactions as will do, each with its own report."""
        for run, capture in captures.items():
            run._read_to_end(capture, "", Lanes())
        for group in sharing_transactions({run: run._buffer for run in captures}):
            batch = {key: run._buffer[key] for run in group for chain in in_chains(run._buffer) for key in chain}
            outcomes = group[0]._store(batch)
            for run in group:
                run._count(run._buffer, outcomes)
                run._forget_buffer()
        return [run.finish() for run in captures]

    def finish(self) -> Report:
        self._flush()
        if workers := self._workers:
            self._workers = None
            workers.finish()
        with self._unplaced:
            waiting = self._read_unplaced()
            while chunk := list(islice(waiting, 200)):
                project_posted(self.project)  # Their turns may be in records that are not projected yet.
                self._place(chunk)
                self._flush()
        joined = aliases_of(self.project, self.report.sessions) if self._flushes > 1 else {}
        self.report.sessions = dict.fromkeys(joined.get(key, key) for key in self.report.sessions)
        unnamed, own = self.report.left_unnamed, aliases_of(self.project, self.report.left_unnamed)
        self.report.left_unnamed = dict.fromkeys(own.get(key, key) for key in unnamed)
        return self.report

    def _take(self, each: Arrival | Refusal, file_name: str) -> None:
        if isinstance(each, Refusal):
            self.report.refuse(Refusal(each.line, self._mask(each.reason), each.past_limit), file_name)
        elif each.session_id:
            self._add(each)
        else:
            pickle.dump((each, file_name), self._unplaced)

    def _add(self, arrival: Arrival) -> None:
        if arrival.takes_a_name and self.default_session and not self._joins:
            self.report.left_unnamed[arrival.session_id] = None
        self._buffer[arrival.session_id].append(arrival.record)
        self._records += 1
        if arrival.zone_assumed:
            self.report.warnings["Some times name no time zone, and were read as UTC."] = None
        for warning in filter(None, (arrival.warning, format_of(arrival.record).warning(arrival.record.body))):
            self.report.warnings[warning] = None

    def _flush(self, on_progress: Callable[[], object] = lambda: None) -> None:
        for batch in in_batches(self._buffer):
            self._count(batch, self._store(batch))
            on_progress()
        self._forget_buffer()

    def _forget_buffer(self) -> None:
        self._buffer.clear()
        self._records = self._bytes = 0

    def _store(self, batch: Batch) -> dict[str, Ingested]:
        if not (self._workers or self._deferred):
            return ingest(self.project, batch, self.origin)
        refresh_settings(self.project)
        outcomes = ingest(self.project, batch, self.origin, deferred=True)
        if self._workers:
            self._workers.give(list({each.behind for each in outcomes.values() if each.behind}))
        return outcomes

    def _count(self, batch: Batch, outcomes: Mapping[str, Ingested]) -> None:
        self._flushes += 1
        for key, records in batch.items():
            self.report.count(len(records), outcomes[key])
            if self._deferred and (stream_id := outcomes[key].behind):
                self.report.behind.add(stream_id)

    def _read_unplaced(self) -> Iterator[tuple[Arrival, str]]:
        end = self._unplaced.tell()
        self._unplaced.seek(0)
        while self._unplaced.tell() < end:
            yield pickle.load(self._unplaced)

    def _place(self, waiting: list[tuple[Arrival, str]]) -> None:
        turn_keys = [format_of(arrival.record).turn_of(arrival.record.body) for arrival, _ in waiting]
        sessions = defaultdict(list)
        turns = Turn.objects.filter(in_project(self.project.pk, "session__project"), key__in=set(turn_keys))
        for turn_key, session_key in turns.values_list("key", "session__key"):
            sessions[turn_key].append(session_key)
        for turn_key, (arrival, file_name) in zip(turn_keys, waiting, strict=True):
            if len(sessions[turn_key]) == 1:
                arrival.session_id = sessions[turn_key][0]
                self._add(arrival)
            else:
                problem = "is in several sessions" if sessions[turn_key] else "is not stored"
                reason = f"The item names no session, and its turn {label(turn_key)} {problem}. {HOW_TO_NAME_A_SESSION}"
                self.report.refuse(Refusal(arrival.line, reason), file_name)
