"""Tasks whose turns are single model requests, as in the Responses API and the Agents SDK."""

from functools import reduce
from itertools import pairwise

from sessions.domain.facts import Usage
from sessions.domain.times import to_micros
from sessions.formats.responses import IN_CONVERSATION
from sessions.infrastructure import sql
from sessions.projections.models import Item, Session, Task, Turn, seconds_between

_ENDED = ("completed", "failed", "cancelled")


def first_of_chains(session: Session, turns: list[Turn], roots: list[Turn]) -> dict[str, str]:
    """The task of each of these turns that follows another. A turn continues a task that awaited the application."""
    following = [turn for turn in turns if turn.follows]
    if not following:
        return {}
    known = {turn.key: turn for turn in (*roots, *turns)}
    earlier = session.turns.filter(key__in={turn.follows for turn in following} - known.keys()).defer("packed_state")
    known |= {turn.key: turn for turn in earlier}
    just_before = {later.key: before for before, later in pairwise(roots)}
    moving = {turn.key for turn in turns}
    tasks = {key: turn.task_key for key, turn in known.items() if key not in moving}
    for turn in following:
        path: dict[str, None] = {}
        while turn.key not in tasks:
            path[turn.key] = None
            previous = just_before.get(turn.key) if turn.follows == IN_CONVERSATION else known.get(turn.follows)
            if previous and previous.awaits and previous.key not in path:
                turn = previous
            else:
                tasks[turn.key] = turn.key
        tasks |= dict.fromkeys(path, tasks[turn.key])
    return tasks


def last_of(turns: list[Turn]) -> Turn:
    followed = {turn.follows for turn in turns}
    return max(turns, key=lambda turn: (turn.key not in followed, turn.dated_at, turn.key))


def read_off_requests(session: Session, task: Task, turns: list[Turn]) -> None:
    """Overwrite what was read off the task's first turn with what its requests add up to."""
    requests = [turn for turn in turns if turn.state.get("is_request")]
    models = [model for turn in requests if (model := turn.state.get("model"))]
    # A compaction names no model.
    task.model, task.tier = models[0] if models else session.model, requests[0].state.get("tier") or ""
    counted = [
        (turn.subagent_key, turn.state.get("model") or task.model, turn, turn.usage) for turn in requests if turn.usage
    ]
    task.requests = [
        [subagent, model, turn.state.get("tier") or "", list(usage), turn.state.get("cache_writes") or [0, 0]]
        for subagent, model, turn, usage in counted
    ]
    task.usage = reduce(Usage.plus, (usage for *_, usage in counted)) if counted else None
    task.usage_by_subagent, task.subagents_added = [], False
    task.usage_by_model = {
        each: list(reduce(Usage.plus, (usage for _, model, _, usage in counted if model == each)))
        for each in {model for _, model, *_ in counted}
    }
    task.containers = _containers(requests)
    _date_inputs([turn for turn in requests if turn.started_at and turn.state.get("has_input")])
    if own := [turn for turn in requests if not turn.subagent_key and not turn.named_task]:
        last = last_of(own)
        task.status = "waiting" if last.awaits else last.status
        # Older responses do not say when they ended.
        task.ended_at = (last.ended_at or last.dated_at) if task.status in _ENDED else None
        task.seconds = round(seconds_between(task.started_at, task.ended_at) or 0)
        # A turn whose response is not in the capture has no count either.
        task.usage_complete = len(counted) == len(requests) and all(turn.status for turn in turns if turn.follows)
    else:
        task.usage_complete = len(counted) == len(requests) and task.status in _ENDED


def _date_inputs(turns: list[Turn]) -> None:
    """A request does not say when it was made, so its items take their place from its response."""
    starts: dict[int | None, int] = {turn.pk: to_micros(turn.dated_at) for turn in turns}
    items = list(Item.objects.filter(turn__in=turns, output_index__lt=0, listed_at=None)) if turns else []
    for item in items:
        item.listed_at, item.seen_at, item.position = item.seen_at, starts[item.turn_id], item.output_index or 0
    sql.update(Item, items, ("listed_at", "seen_at", "position"))


def _containers(turns: list[Turn]) -> dict[str, list[object]]:
    spans: dict[str, list[list[int]]] = {}
    memories: dict[str, str] = {}
    for turn in turns:
        for id in sorted(
            name.removeprefix("container ") for name in turn.state.values if name.startswith("container ")
        ):
            spans.setdefault(id, []).append([to_micros(turn.dated_at), to_micros(turn.ended_at or turn.dated_at)])
            memories[id] = memories.get(id) or turn.state.get("memory") or ""
    return {id: [memories[id], used] for id, used in spans.items()}
