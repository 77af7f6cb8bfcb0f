"""Read what OpenAI has saved of a session, and pass on what is new since the last reading."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from urllib.parse import quote

from watchbill_client import _exact
from watchbill_client._records import ENDED, Json, envelope, mapping, own_record
from watchbill_client._service import Reply, Service, Unreadable

OLD_AFTER = 600
"""Seconds after its end from which a turn is taken to be as complete as it will get."""
LARGEST_PAGE = 8 * 2**20
"""A page of more bytes is sent an item at a time, to stay within Watchbill's limit on a request."""


@dataclass
class _Turn:
    subagent_id: str | None
    ended: bool = False
    old: bool = False
    usage: Json | None = None
    unchanged_since: float = 0
    settled: bool = False
    items_read_at: tuple[bool, bool] | None = None
    """Whether it had ended, and settled, when its items were last read."""
    traced: bool = False


class SavedState:
    def __init__(self, session_id: str, put: Callable[[bytes], None], settle_time: float) -> None:
        self._id, self._put, self._settle_time = session_id, put, settle_time
        self._turns: dict[str, _Turn] = {}
        self._sent: dict[str, int] = {}
        self._outcomes: set[str] = set()
        self._results_due = self._traces_allowed = True
        self.found = self.running = self.awaiting = False
        """Whether the session exists, a root turn is under way, and ended work has usage still to come."""
        self.seen_to_end: str | None = None
        """The last turn that ended in a stream. The saved list can lag behind."""

    def read(self, service: Service) -> None:
        session = service.read()
        self.found = True
        if self._is_new("session", session.raw):
            self._put(envelope(self._id, session.raw, session.at))
        if outcome_id := mapping(session.body.get("outcome")).get("id"):
            self._outcomes.add(outcome_id)
        self._read_turns(service, None)
        for subagent in self._list(service, "/subagents"):
            turns = [turn for turn in self._turns.values() if turn.subagent_id == subagent["id"]]
            past = turns and all(turn.old and turn.items_read_at == (True, True) for turn in turns)
            if not past or subagent.get("closed_at") is None or not _is_old(subagent["closed_at"]):
                self._read_turns(service, subagent["id"])
        if self._results_due:
            for path in ("/artifacts", *(f"/outcomes/{quote(id, safe='')}/evaluations" for id in self._outcomes)):
                with _if_offered():
                    self._list(service, path)
            self._results_due = False
        self._read_traces(service)
        self.running = any(not turn.ended and not turn.subagent_id for turn in self._turns.values())
        last = self.seen_to_end
        lagging = last is not None and not (last in self._turns and self._turns[last].ended)
        unsettled = (not turn.settled and (turn.ended or not self.running) for turn in self._turns.values())
        self.awaiting = lagging or any(unsettled)

    def stop_awaiting(self) -> None:
        """Take every turn as settled, so that a count that never comes does not hold up the session's later turns."""
        self.seen_to_end = None
        for turn in self._turns.values():
            turn.settled = True

    def _read_turns(self, service: Service, subagent_id: str | None) -> None:
        path = f"/subagents/{quote(subagent_id, safe='')}/turns" if subagent_id else "/turns"
        listed = [(saved, self._note(saved, subagent_id)) for saved in self._list(service, path)]
        for saved, turn in listed:
            # An item can be saved after its turn ends, so they are read once more when it settles.
            if not turn.ended or turn.items_read_at != (turn.ended, turn.settled):
                self._read_items(service, f"{path}/{quote(saved['id'], safe='')}/items", saved.get("created_at"))
                turn.items_read_at, self._results_due = (turn.ended, turn.settled), True

    def _note(self, saved: Json, subagent_id: str | None) -> _Turn:
        """Update what is known of a turn.

        Usage can read null, too low and null again, so it counts only once it has stood for a while.
        """
        turn, clock = self._turns.setdefault(saved["id"], _Turn(subagent_id)), time.monotonic()
        ended, usage = saved.get("status") in ENDED, saved.get("usage")
        if (ended, usage) != (turn.ended, turn.usage):
            turn.ended, turn.usage, turn.unchanged_since, turn.settled = ended, usage, clock, False
        turn.old = ended and _is_old(saved.get("completed_at"))
        counted = usage is not None or saved.get("status") == "cancelled"  # A cancelled turn may never have a count.
        turn.settled |= turn.old or (ended and counted and clock - turn.unchanged_since >= self._settle_time)
        return turn

    def _read_items(self, service: Service, path: str, turn_created_at: object) -> None:
        offset = 0
        for page in service.pages(path):
            if page.objects and self._is_new(f"{path} {offset}", page.raw):
                for place, part in enumerate(_in_parts(page), offset):
                    listing = {"turn_created_at": turn_created_at, "offset": place}
                    self._put(envelope(self._id, part, page.at, listing=listing))
            offset += len(page.objects)

    def _read_traces(self, service: Service) -> None:
        """Read the traces that have not been read.

        Unpublished traces are left out of the list, so the cursor never passes a turn that may yet get one.
        """
        roots = {id: turn for id, turn in self._turns.items() if turn.subagent_id is None}
        wanted = any(not turn.traced and (turn.settled or (turn.ended and turn.usage)) for turn in roots.values())
        if not (wanted and self._traces_allowed):
            return
        done = [id for id in takewhile(lambda id: roots[id].traced, roots) if f"/traces {id}" in self._sent]
        try:
            published = {trace["id"] for trace in self._list(service, "/traces", done[-1] if done else None, limit=20)}
        except Unreadable as error:
            if not error.lasting:
                raise
            if error.status in (None, 401, 403, 404):
                self._traces_allowed = False
                return
            published = set(self._read_traces_singly(service, list(roots)))
        for id, turn in roots.items():
            turn.traced |= turn.old or (turn.settled and id in published)

    def _read_traces_singly(self, service: Service, ids: list[str]) -> Iterator[str]:
        """Read traces one at a time, and yield the turns whose trace was read or reported as a gap.

        A trace that is too large stops the list and is not named, so each is asked for from the turn beside it.
        """
        for before, id, after in zip(["", *ids], ids, [*ids[1:], ""], strict=False):
            if self._turns[id].traced or not self._turns[id].ended:
                continue
            if page := _trace_after(service, before, "asc"):
                if page.objects and page.objects[0]["id"] == id:
                    self._keep("/traces", page.objects[0], page.at)
                    yield id
            elif not _trace_after(service, after, "desc"):  # Otherwise it is unpublished, and a later one is at fault.
                reason = f"OpenAI refused to export the trace of turn {id}, as it does when one is too large."
                if self._is_new(f"gap {id}", b""):
                    self._put(own_record(self._id, "gap", {"event_id": f"gap_trace_{id}", "reason": reason}))
                yield id

    def _list(self, service: Service, path: str, after: str | None = None, limit: int = 100) -> list[Json]:
        listed = []
        for page in service.pages(path, after, limit):
            for saved in page.objects:
                listed.append(saved)
                self._keep(path, saved, page.at)
        return listed

    def _keep(self, path: str, saved: Json, at: int) -> None:
        if self._is_new(f"{path} {saved['id']}", source := json.dumps(saved).encode()):
            self._put(envelope(self._id, source, at))

    def _is_new(self, name: str, content: bytes) -> bool:
        before, self._sent[name] = self._sent.get(name), hash(content)
        return before != self._sent[name]


def _trace_after(service: Service, turn_id: str, order: str) -> Reply | None:
    """Read the trace next to a turn. None if it is refused."""
    try:
        return service.read("/traces", order=order, limit="1", **({"after": turn_id} if turn_id else {}))
    except Unreadable as error:
        if not error.lasting or error.status is None:
            raise
        return None


def _in_parts(page: Reply) -> list[bytes]:
    if len(page.raw) <= LARGEST_PAGE:
        return [page.raw]
    return [_exact.dumps({"object": "list", "data": [item]}).encode() for item in _exact.loads(page.raw)["data"]]


def _is_old(epoch_seconds: object) -> bool:
    return isinstance(epoch_seconds, int | float) and 0 <= epoch_seconds < time.time() - OLD_AFTER


@contextmanager
def _if_offered() -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        if error.status not in (400, 403, 404):
            raise
