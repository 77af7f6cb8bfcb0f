"""Each call of a tool with its result, as one thing that worked, failed or was denied, and took some time."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from sessions.domain.call_ids import with_results
from sessions.domain.evidence import approval_steps, attempt_of, calls_whose_approval
from sessions.domain.failures.messages import message_of, reported_message
from sessions.domain.failures.occurrences import Failure, failure_of
from sessions.domain.lenient import identifier, sequence
from sessions.domain.merging import ItemContent, merge_item
from sessions.domain.notes import ApprovalStep, NoteKind, Trace
from sessions.domain.rows import MODEL_APIS, Item, Task
from sessions.domain.state import State
from sessions.domain.steps import Outcome
from sessions.domain.times import maybe_datetime, seconds_between

UNKNOWN_TOOL = "(unknown)"
"""For a result whose call is not in the capture."""
_NAMES = {
    **dict.fromkeys(("function", "mcp", "hosted", "result", "span"), ""),
    "command": "shell",
    "code": "code_interpreter",
    "search": "web_search",
    "page": "web_page",
    "files": "file_search",
    "image": "image_generation",
    "browser": "browser",
    "tools": "mcp_list_tools",
    "delegation": "delegation",
    "coordination": "coordination",
}
"""The kinds of item that are calls, with the tool of one that names none. A span is no call, but it can fail."""
_MAX_MS = 2**31 - 1


class Ending(IntEnum):
    UNKNOWN = 0
    WORKED = 1
    FAILED = 2
    DENIED = 3


class Call(NamedTuple):
    item: Item
    task: Task
    tool: str
    ending: Ending
    duration_ms: int | None
    failure: Failure | None

    @property
    def is_of_a_tool(self) -> bool:
        return self.item.kind != "span"


class Recount(NamedTuple):
    items: list[Item]
    """Whatever was counted for these before no longer holds."""
    calls: list[Call]


def recount_calls(state: State, contents: dict[str, ItemContent]) -> Recount:
    """For the calls that a state's unsaved changes bear on. `contents` saves merging those items again."""
    items = _touched(state)
    return Recount(items, list(_Counting(state, items, contents).calls()) if items else [])


def _touched(state: State) -> list[Item]:
    """With every other item that has the call id of one of them, since any of those can be its other half."""
    table, saved = state.items, state.items.saved
    # One that was a call may no longer be.
    found = [item for item in table.changed() if item.kind in _NAMES or saved.get(item.key, {}).get("kind") in _NAMES]
    moved = {turn.key for name in ("task_key", "dated_at", "follows") for turn in state.turns.with_new(name) if turn.id}
    call_ids = {fields["call_id"] for key, fields in saved.items() if key not in table.held}
    notes = list(state.notes.changed())
    if traced := {note.task_key for note in notes if note.kind == NoteKind.TRACE}:
        moved |= {turn.key for turn in state.turns.where(task_key=traced)}
    if asked := {note.call_id for note in notes if note.kind == NoteKind.APPROVAL}:
        steps = (note.facts_as(ApprovalStep) for note in state.notes_of(NoteKind.APPROVAL, call_id=asked))
        call_ids |= asked | {step.item_id or "" for step in steps}
    found += (item for item in table.where(turn_key=moved) if item.kind in _NAMES)
    found += table.where(call_id=(call_ids | {item.call_id for item in found}) - {""})
    return sorted({item.key: item for item in found}.values(), key=lambda item: (item.seen_at, item.position, item.key))


class _Counting:
    def __init__(self, state: State, items: list[Item], contents: dict[str, ItemContent]) -> None:
        self.state, self.contents = state, contents
        self.turns = state.turns.with_keys({item.turn_key for item in items} - {""})
        self.tasks = state.tasks.with_keys({turn.task_key for turn in self.turns.values()})
        self.items = {item.key: item for item in items if item.kind in _NAMES and item.turn_key in self.turns}
        self.items = {key: item for key, item in self.items.items() if item.kind != "span" or item.problem}
        attempts = [attempt_of(item, self.turns[item.turn_key]) for item in self.items.values()]
        pairs = list(with_results(attempts))
        self.results = {call.key: self.items[result.key] for call, result in pairs}
        self.answers = {result.key for _, result in pairs}
        steps = approval_steps(state, {each.call_id for each in attempts} - {""})
        self.withheld = calls_whose_approval(("denied", "expired"), steps, attempts)
        self.reported = calls_whose_approval(("failed",), steps, attempts)
        self.steps = defaultdict[str, list[ApprovalStep]](list)
        for step in steps:
            self.steps[step.call_id].append(step)
        traces = state.notes_of(NoteKind.TRACE, task_key=self.tasks.keys())
        self.traced = {note.task_key: note.facts_as(Trace).step_times or {} for note in traces}

    def calls(self) -> Iterator[Call]:
        calls = [item for key, item in self.items.items() if key not in self.answers]
        unanswered = [item for item in calls if item.key not in self.results]
        failed = [item for item in self.items.values() if item.outcome == Outcome.FAILED]
        self.state.read_parts([*unanswered, *failed, *(item for item in calls if not item.tool)])
        for item in calls:
            if task := self.tasks.get(self.turns[item.turn_key].task_key):
                tool, ending = self._tool(item), self._ending(item)
                duration = self._duration_ms(item, task) if ending in (Ending.WORKED, Ending.FAILED) else None
                failure = self._failure(item, tool) if ending == Ending.FAILED else None
                yield Call(item, task, tool, ending, duration, failure)

    def _content(self, item: Item) -> ItemContent:
        return self.contents.get(item.key) or merge_item(self.state.parts[item.key])

    def _tool(self, item: Item) -> str:
        if name := item.tool or _NAMES[item.kind]:
            return name
        if item.kind == "span":
            return item.title.partition(": ")[0] or UNKNOWN_TOOL
        return identifier(next(iter(sequence(self._content(item).call.attempted)), "")) or UNKNOWN_TOOL

    def _last_word(self, item: Item) -> Item:
        return item if item.outcome == Outcome.FAILED else self.results.get(item.key, item)

    def _ending(self, item: Item) -> Ending:
        last = self._last_word(item)
        if item.key in self.withheld or (last.outcome == Outcome.FAILED and self._content(last).call.was_refused):
            return Ending.DENIED
        if last.outcome == Outcome.FAILED or item.key in self.reported:
            return Ending.FAILED
        # A model API calls a function call completed once the model has written it.
        on_model_api = last is item and self.state.session.runtime in MODEL_APIS
        is_unanswered = on_model_api and self._content(item).call.run_by == "application"
        return Ending.WORKED if last.outcome == Outcome.OK and not is_unanswered else Ending.UNKNOWN

    def _duration_ms(self, item: Item, task: Task) -> int | None:
        result = self.results.get(item.key)
        if (reported := result.duration_ms if result and item.duration_ms is None else item.duration_ms) is not None:
            return reported
        if any(step.status == "pending" for step in self.steps.get(item.call_id, ())):
            return None  # The times below would include the wait for a reviewer.
        traced = self.traced.get(task.key, {})
        start, end = map(maybe_datetime, traced.get(item.key) or traced.get(item.call_id) or (None, None))
        if not (start and end):
            # Where the application runs a call, the call's own times are those of the model writing it.
            if result:
                start, end = item.ended_at, result.ended_at
            elif self._content(item).call.run_by == "provider":
                start, end = item.started_at, item.ended_at
        measured = round((seconds_between(start, end) or 0) * 1000)
        return min(measured, _MAX_MS) if measured > 0 else None  # Records that came together timed nothing.

    def _failure(self, item: Item, tool: str) -> Failure:
        last = self._last_word(item)
        if last.outcome == Outcome.FAILED:
            message = message_of(self._content(last).step, item.title * (item.kind == "command"))
        else:
            reports = [step.failure for step in self.steps[item.call_id] if step.status == "failed"]
            message = reported_message(reports[-1])
        return failure_of(tool, message, last.ended_at or last.started_at or self.turns[last.turn_key].dated_at)
