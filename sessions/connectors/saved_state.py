"""Read what OpenAI has saved of one session: everything that its stream leaves out, or that was missed."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from sessions.connectors.pace import Pace
from sessions.connectors.remote import Reading, Remote, RemoteError
from sessions.connectors.settling import OpenTurn
from sessions.connectors.writer import Writer
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import digest, mapping, text, whole_number

ROOT = ""
TRACES_PER_PAGE = 20
TRACES_REFUSED = (403, 404)
TOO_LARGE = "trace_too_large"


class SessionGone(Exception):
    """OpenAI no longer has the session."""


@contextmanager
def _collecting_refusals(refusals: list[RemoteError]) -> Iterator[None]:
    """Collect a lasting error instead of raising it.

    One list that is refused must not keep the others from being read.
    """
    try:
        yield
    except RemoteError as error:
        if error.temporary or error.status == 401:
            raise
        refusals.append(error)


class SavedState:
    """Each read starts after the turns that have settled, and stores only what has changed."""

    def __init__(self, session_id: str, progress: Json, remote: Remote, writer: Writer, pace: Pace) -> None:
        self.id, self.remote, self.writer, self.pace = session_id, remote, writer, pace
        self.session: Json = {}
        self.turns = {key: OpenTurn(**turn) for key, turn in progress.get("turns", {}).items()}
        self.settled_through: dict[str, str] = progress.get("settled_through", {})
        """For each agent, the last of its turns that needs no more reading."""
        self.closed: dict[str, int | None] = progress.get("closed", {})
        self.untraced_since: int | None = progress.get("untraced_since")
        """The start of the first turn that ended while traces were refused."""
        self.trace_problem: RemoteError | None = None
        self.traces_exported = False
        self.subagents_open = False
        self._stored: dict[str, bytes] = {}

    @property
    def progress(self) -> Json:
        turns = {key: asdict(turn) for key, turn in self.turns.items()}
        owed = {} if self.untraced_since is None else {"untraced_since": self.untraced_since}
        return {"turns": turns, "settled_through": dict(self.settled_through), "closed": dict(self.closed), **owed}

    @property
    def running(self) -> dict[str, OpenTurn]:
        return {key: turn for key, turn in self.turns.items() if turn.ended_at is None}

    @property
    def awaiting(self) -> list[str]:
        now, turns = time.time(), self.turns.values()
        counts = [turn for turn in turns if turn.awaits_usage(now, self.pace)]
        reasons = {
            "usage": any(not turn.usage for turn in counts),
            "usage_revisions": any(turn.usage for turn in counts),
            "subagents": any(turn.owner for turn in self.running.values()),
            "trace": any(turn.awaits_trace(now, self.pace) for turn in turns),
        }
        return [name for name, awaited in reasons.items() if awaited]

    def next_read_in(self) -> float | None:
        now, pace = time.time(), self.pace
        unsettled = [
            turn for turn in self.turns.values() if turn.awaits_usage(now, pace) or turn.awaits_trace(now, pace)
        ]
        waits = [turn.next_read_in(now, pace) for turn in unsettled]
        if running := self.running.values():
            waits.append(pace.poll if self.subagents_open or any(turn.owner for turn in running) else pace.check)
        return min(waits, default=None)

    async def read_session(self) -> None:
        try:
            reading = await self.remote.call(self.remote.sessions.retrieve, self.id)
        except RemoteError as error:
            raise SessionGone if error.status == 404 else error from None
        self.session = reading.body
        self._store_if_changed(reading.at, reading.body)

    async def read_work(self, *, running_items: bool, traces: bool) -> None:
        """Read the session's turns, items, subagents, artifacts and traces.

        `running_items` also reads the root's running turn, which its stream otherwise covers.
        """
        refusals: list[RemoteError] = []
        await self._read_turns(ROOT, running_items)
        if mapping(mapping(self.session.get("agent")).get("multi_agent")).get("enabled") is not False:
            with _collecting_refusals(refusals):
                await self._read_subagents()
        ended = [turn for turn in self.turns.values() if turn.ended_at and not turn.owner]
        if ended and mapping(self.session.get("environment")).get("type") == "openai_hosted":
            with _collecting_refusals(refusals):
                await self._store_all(self.remote.sessions.artifacts.list, self.id)
        if ended and (outcome := text(mapping(self.session.get("outcome")).get("id"))):
            with _collecting_refusals(refusals):
                await self._store_all(self.remote.sessions.outcome_evaluations.list, outcome, session_id=self.id)
        await self._read_owed_traces(ended, allowed=traces)
        await self.writer.wait_until_projected(self.id)
        if refusals:
            raise refusals[0]
        self._retire_settled_turns()

    async def _read_turns(self, owner: str, running_items: bool) -> None:
        sessions, after = self.remote.sessions, self.settled_through.get(owner, "")
        listing = self._objects(sessions.turns.list, self.id, after=after)
        if owner:
            listing = self._objects(sessions.subagents.turns.list, owner, session_id=self.id, after=after)
        async for at, body in listing:
            if body.get("subagent_id") and not owner:
                continue
            self._store_if_changed(at, body)
            # Put back in the list's order, which PostgreSQL's JSON does not keep and whole seconds cannot give.
            turn = self.turns.pop(body["id"], None) or OpenTurn(owner, whole_number(body.get("created_at"), 2**40) or 0)
            self.turns[body["id"]] = turn
            turn.see(body, at, self.pace)
            if not turn.items_read and (turn.ended_at or running_items):
                await self._read_items(body["id"], turn)
                turn.items_read = turn.ended_at is not None

    async def _read_items(self, turn_id: str, turn: OpenTurn) -> None:
        sessions, offset = self.remote.sessions, 0
        listing = self._objects(sessions.turns.items.list, turn_id, session_id=self.id)
        if turn.owner:
            listing = self._objects(
                sessions.subagents.turns.items.list, turn_id, session_id=self.id, subagent_id=turn.owner
            )
        async for at, item in listing:
            if self._has_changed(f"{turn_id} {offset}", item):
                place = {"turn_created_at": turn.created_at, "offset": offset}
                self.writer.add(self.id, at, {"object": "list", "data": [item]}, listing=place)
            offset += 1

    async def _read_subagents(self) -> None:
        self.subagents_open = False
        async for at, subagent in self._objects(self.remote.sessions.subagents.list, self.id):
            key, closed_at = subagent["id"], whole_number(subagent.get("closed_at"), 2**40)
            closed = subagent.get("status") == "closed"
            self.subagents_open |= not closed
            unsettled = any(turn.owner == key for turn in self.turns.values())
            if unsettled or not closed or self.closed.get(key, -1) != closed_at:
                self._store_if_changed(at, subagent)
                await self._read_turns(key, running_items=True)
                self.closed[key] = closed_at

    async def _read_owed_traces(self, ended: list[OpenTurn], *, allowed: bool) -> None:
        self.trace_problem, self.traces_exported = None, False
        if self.untraced_since is None and all(turn.traced for turn in ended):
            return
        starts = [self.untraced_since, *(turn.created_at for turn in ended)]
        since = min(start for start in starts if start is not None)
        problem = self.trace_problem = await self._read_traces(since) if allowed else None
        self.traces_exported = allowed and not problem
        self.untraced_since = since if not allowed or (problem and problem.status in TRACES_REFUSED) else None
        for turn in ended:
            turn.traced |= not self.traces_exported

    async def _read_traces(self, since: int) -> RemoteError | None:
        """Read traces newest first, from the top each time, since a cursor can pass one that is unpublished."""
        listing = self._objects(self.remote.sessions.traces.list, self.id, order="desc", limit=TRACES_PER_PAGE)
        try:
            async for at, trace in listing:
                if trace["id"] in self.turns:
                    self._store_if_changed(at, trace)
                    self.turns[trace["id"]].traced = True
                elif (whole_number(trace.get("created_at"), 2**40) or 0) < since:
                    break
                elif self.untraced_since is not None:
                    self._store_if_changed(at, trace)
        except RemoteError as error:
            if error.code == TOO_LARGE:
                refusals: list[RemoteError] = []
                with _collecting_refusals(refusals):
                    await self._read_traces_singly(since)
                return error if refusals else None  # A 404 for a cursor would read as the export being refused.
            if error.temporary or error.status == 401:
                raise
            return error
        return None

    async def _read_traces_singly(self, since: int) -> None:
        """Read traces one at a time.

        A trace that is too large stops the list and is not named, so each is asked for from the turn beside it.
        """
        listing = self._objects(self.remote.sessions.turns.list, self.id)
        roots = [body async for _, body in listing if not body.get("subagent_id")]
        ids = ["", *(body["id"] for body in roots), ""]
        for before, body, after in zip(ids, roots, ids[2:], strict=False):
            key, start = body["id"], whole_number(body.get("created_at"), 2**40)
            turn, owed = self.turns.get(key), self.untraced_since is not None and (start or 0) >= since
            if not (owed or (turn and turn.ended_at and not turn.traced)):
                continue
            if page := await self._trace_after(before, "asc"):
                if not (page.objects and page.objects[0].get("id") == key):
                    continue
                self._store_if_changed(page.at, page.objects[0])
                await self.writer.wait(self.id)
            elif await self._trace_after(after, "desc"):
                continue  # It is not published yet, and a later one is too large.
            else:
                reason = f"The trace of turn {key} is too large for OpenAI to export."
                gap = {"type": "watchbill.gap", "event_id": f"gap_trace_{key}", "reason": reason, "from": start}
                self.writer.add(self.id, time.time(), gap)
            if turn:
                turn.traced = True

    async def _trace_after(self, turn_id: str, order: str) -> Reading | None:
        """Read the trace next to a turn. None if it is too large."""
        query: Json = {"order": order, "limit": 1} | ({"after": turn_id} if turn_id else {})
        try:
            return await self.remote.call(self.remote.sessions.traces.list, self.id, **query)
        except RemoteError as error:
            if error.code != TOO_LARGE:
                raise
            return None

    def _retire_settled_turns(self) -> None:
        now = time.time()
        # A root turn's count includes its subagents', so it cannot be final before theirs are.
        delegated = [turn for turn in self.turns.values() if turn.owner]
        blocked = {ROOT} if any(not turn.ended_at or turn.awaits_usage(now, self.pace) for turn in delegated) else set()
        for key, turn in sorted(self.turns.items(), key=lambda pair: pair[1].created_at):
            waiting = not turn.items_read or turn.awaits_usage(now, self.pace) or turn.awaits_trace(now, self.pace)
            if waiting or turn.owner in blocked:
                blocked.add(turn.owner)
            else:
                self.settled_through[turn.owner] = key
                del self.turns[key]

    async def _objects(self, method: Callable[..., Any], *args: str, **options: Any) -> AsyncIterator[Reading]:
        async for page in self.remote.pages(method, *args, **options):
            for body in page.objects:
                yield Reading(page.at, body)
            await self.writer.wait(self.id, down_to=len(page.objects))

    async def _store_all(self, method: Callable[..., Any], *args: str, **options: Any) -> None:
        async for at, body in self._objects(method, *args, **options):
            self._store_if_changed(at, body)

    def _store_if_changed(self, at: float, body: Json) -> None:
        if self._has_changed(f"{body.get('object')} {body.get('id')}", body):
            self.writer.add(self.id, at, body)

    def _has_changed(self, name: str, body: Json) -> bool:
        before, self._stored[name] = self._stored.get(name), digest(exact_json.dumps(body))[:16]
        return before != self._stored[name]

    def forget_session(self) -> None:
        """Have the next reading of the session stored.

        The stream has said something since the last read, so an equal reading is news again.
        """
        self._stored.pop(f"agent.session {self.id}", None)
