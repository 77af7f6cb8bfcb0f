"""Tasks whose turns are single model requests, as in the Responses API and the Agents SDK."""

from collections import defaultdict
from functools import reduce

from sessions.domain.facts import ENDED
from sessions.domain.rows import ContainerUse, CountedRequest, Task, Turn
from sessions.domain.state import State
from sessions.domain.times import seconds_between, to_micros
from sessions.domain.usage import CacheWrites, Usage


def last_of(turns: list[Turn]) -> Turn:
    followed = {turn.follows for turn in turns}
    return max(turns, key=lambda turn: (turn.key not in followed, turn.order))


def add_up_requests(task: Task, turns: list[Turn], session_model: str) -> None:
    """Overwrite what the task took from its first turn with what its requests add up to."""
    requests = [(turn, turn.facts.request) for turn in turns if turn.facts.request]
    models = [request.model or turn.facts.requested_model for turn, request in requests]
    # A compaction names no model.
    task.model, task.tier = next(filter(None, models), session_model), requests[0][1].tier or ""
    task.requests = tuple(
        CountedRequest(
            turn.subagent_key, model or task.model, request.tier or "", usage, request.cache_writes or CacheWrites()
        )
        for (turn, request), model in zip(requests, models, strict=True)
        if (usage := request.usage)
    )
    by_model: defaultdict[str, Usage] = defaultdict(Usage)
    for counted in task.requests:
        by_model[counted.model] = by_model[counted.model].plus(counted.usage)
    task.usage, task.usage_by_model = reduce(Usage.plus, by_model.values()) if by_model else None, dict(by_model)
    task.usage_by_subagent, task.subagents_added = (), False
    task.containers, all_counted = _containers([turn for turn, _ in requests]), len(task.requests) == len(requests)
    if own := [turn for turn, _ in requests if not turn.subagent_key and not turn.named_task]:
        last = last_of(own)
        task.status = "waiting" if last.awaits else last.status
        # Older responses do not say when they ended.
        task.ended_at = (last.ended_at or last.dated_at) if task.status in ENDED else None
        task.seconds = round(seconds_between(task.started_at, task.ended_at) or 0)
        # A turn whose response is not in the capture has no count either.
        task.usage_complete = all_counted and all(turn.status for turn in turns if turn.follows)
    else:
        task.usage_complete = all_counted and task.status in ENDED


def date_inputs(state: State, turns: dict[str, Turn]) -> None:
    """A request does not say when it was made, so its items take their place from its response."""
    answered = [key for key, turn in turns.items() if turn.facts.request and turn.started_at and turn.facts.has_input]
    for item in state.items.where(turn_key=answered):
        if item.listed_at is None and (index := item.output_index or 0) < 0:
            item.listed_at, item.seen_at, item.position = item.seen_at, to_micros(turns[item.turn_key].dated_at), index


def _containers(turns: list[Turn]) -> dict[str, ContainerUse]:
    spans, memories = defaultdict(list), dict[str, str]()
    for turn in turns:
        for id in turn.containers:
            spans[id].append((to_micros(turn.dated_at), to_micros(turn.ended_at or turn.dated_at)))
            memories[id] = memories.get(id) or turn.facts.memory or ""
    return {id: ContainerUse(memories[id], tuple(used)) for id, used in spans.items()}
