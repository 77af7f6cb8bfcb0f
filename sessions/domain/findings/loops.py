"""Find where a task made the same call again and again, and learnt nothing from it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from sessions.domain.call_ids import Place, with_results
from sessions.domain.facts import ENDED
from sessions.domain.findings.rules import LOOP_TRIES, MAX_PER_RULE
from sessions.domain.findings.waste import Loop
from sessions.domain.findings.waste_costs import grouped, request_of
from sessions.domain.merging import merge_item
from sessions.domain.rows import Item, Turn
from sessions.domain.state import Query, State
from sessions.domain.steps import Outcome
from sessions.domain.tallies import UNSETTLED_TURNS
from sessions.domain.tasks import Group, Regrouped
from sessions.domain.times import to_micros

POLLING_INTERVAL = timedelta(minutes=1)
MAX_ITEMS_WHILE_RUNNING = 100
_NOT_CALLS = ("user", "message", "answer", "reasoning", "compaction")
_WAITS = re.compile(r"(?<![a-z])(sleep|wait|poll)(?![a-z])", re.IGNORECASE)


@dataclass(eq=False)
class _Step:
    item: Item
    turn: Turn
    result: Item | None = None

    @property
    def kind(self) -> str:
        return self.item.kind

    @property
    def call_id(self) -> str:
        return self.item.call_id

    @property
    def place(self) -> Place:
        return Place(self.turn.key, self.turn.follows, (self.item.output_index or 0) < 0)

    @property
    def at(self) -> datetime:
        return self.item.started_at or self.item.ended_at or self.turn.dated_at

    @property
    def waits(self) -> bool:
        return bool(_WAITS.search(self.item.title if self.kind == "command" else self.item.tool))


class _Rut(NamedTuple):
    """Calls in a row that had all been made before."""

    tries: list[_Step]
    """Those of the commonest among them, with the one before the rut."""
    originals: list[_Step]
    """For each call that it repeats, the one before the rut."""
    repeats: list[_Step]
    way_out: _Step | None


def track_loops(state: State, regrouped: Regrouped) -> bool:
    """Return whether the session's loops have changed."""
    session, before = state.session, state.session.loops
    looked_at = {group.task.key for group in regrouped.groups} | {task.key for task in regrouped.emptied}
    loops = [each for each in before if each.task_key not in looked_at]
    turns = {group.task.key: _turns_to_read(group) for group in regrouped.groups}
    steps = _steps_by_task(state, [turn for each in turns.values() for turn in each])
    for group in regrouped.groups:
        loops += _loops_in(state, group, steps[group.task.key])
    session.loops = tuple(sorted(loops)[:MAX_PER_RULE])
    return session.loops != before


def _turns_to_read(group: Group) -> list[Turn]:
    """A task is read whole only once it has ended, so that a long one costs no more per batch than a short one."""
    has_ended = group.task.status in ENDED
    turns = group.turns if has_ended else [*filter(None, [group.root]), *group.children[-UNSETTLED_TURNS:]]
    if not has_ended and len(group.children) > UNSETTLED_TURNS and group.root and group.root.facts.request:
        turns = turns[1:]  # It is only the first request, and long past.
    items = sum(turn.item_count for turn in turns)
    return turns if items >= LOOP_TRIES and (has_ended or items <= MAX_ITEMS_WHILE_RUNNING) else []


def _steps_by_task(state: State, turns: list[Turn]) -> defaultdict[str, list[_Step]]:
    by_key, steps = {turn.key: turn for turn in turns}, defaultdict[str, list[_Step]](list)
    items = state.items.find(Query({"turn_key": by_key.keys()}, {"kind": _NOT_CALLS})) if turns else []
    for item in sorted(items, key=lambda item: (item.seen_at, item.position, item.key)):
        steps[by_key[item.turn_key].task_key].append(_Step(item, by_key[item.turn_key]))
    return steps


def _loops_in(state: State, group: Group, steps: list[_Step]) -> Iterator[Loop]:
    if max(Counter(step.item.action for step in steps if step.item.action).values(), default=0) < LOOP_TRIES:
        return
    for call, result in with_results(steps):
        call.result = result.item
    by_agent = defaultdict(list)
    for step in steps:
        if step.kind != "result":
            by_agent[step.turn.subagent_key].append(step)
    ruts = [rut for calls in by_agent.values() for rut in _fruitless_ruts(state, calls)]
    for number, (tries, _, repeats, _) in enumerate(ruts):
        repeated, turns = set(repeats), {step.turn.key: step.turn for step in repeats}
        useful = {step.turn.key for step in steps if step.kind != "result" and step not in repeated}
        requests = [None if key in useful else request_of(turn) for key, turn in turns.items()]
        yield Loop(
            at=to_micros(tries[0].at),
            task_key=group.task.key,
            number=number,
            item_key=tries[0].item.key,
            tries=len(tries),
            requests=grouped(filter(None, requests)),
            all_counted=all(requests),
            is_running=group.task.status not in ENDED,
        )


def _fruitless_ruts(state: State, calls: list[_Step]) -> Iterator[_Rut]:
    """Content is in the log, so it is read only where the calls alone make a rut."""
    for rough in _ruts(calls, lambda step: step.item.action or step):
        suspects = [*rough.originals, *rough.repeats]
        if sum(step.waits for step in suspects) >= LOOP_TRIES - 1:
            continue
        state.read_parts([item for step in suspects for item in (step.item, step.result) if item])
        said = {step: words for step in suspects if (words := _all_it_said(state, step))}
        for rut in _ruts(list(said), said.__getitem__):
            tries = rut.tries
            paid_off = rut.way_out and any(step.item.action == rut.way_out.item.action for step in rut.repeats)
            if not paid_off and tries[-1].at - tries[0].at < POLLING_INTERVAL * (len(tries) - 1):
                yield rut


def _ruts(calls: list[_Step], identity: Callable[[_Step], Hashable]) -> Iterator[_Rut]:
    latest: dict[Hashable, _Step] = {}
    tries: dict[Hashable, list[_Step]] = {}
    repeats: list[_Step] = []
    for step in (*calls, None):
        if step and (key := identity(step)) in latest:
            tries.setdefault(key, [latest[key]]).append(step)
            repeats.append(step)
        else:
            if len(commonest := max(tries.values(), key=len, default=[])) >= LOOP_TRIES:
                yield _Rut(commonest, [each[0] for each in tries.values()], repeats, step)
            tries, repeats = {}, []
        if step:
            latest[key] = step


def _all_it_said(state: State, step: _Step) -> tuple[object, ...] | None:
    """None while its result is not in the capture, since that could be anything."""
    contents = [merge_item(state.parts[item.key]) for item in (step.item, step.result) if item]
    blocks = [block for each in contents for block in each.step.shown_blocks if block.style != "remark"]
    call, has_output = contents[0].call, any(block.heading == "Output" for block in blocks)
    if not (step.result or has_output or call.has_output or call.problem or call.exit_code is not None):
        return None
    return None if step.item.outcome == Outcome.OPEN else (step.item.action, call.problem, *(b.text for b in blocks))
