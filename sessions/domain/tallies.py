"""Add up a task's turns. A long task keeps the sum of its earlier ones, so that a new turn costs the same as ever."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

from sessions.domain.prices import LONG_CONTEXT_TOKENS
from sessions.domain.rows import ContainerUse, CountedRequests, Settled, Tally, Task, Turn
from sessions.domain.times import to_datetime, to_micros
from sessions.domain.usage import CacheWrites

UNSETTLED_TURNS = 8
"""A task's last few turns are left out of what is settled, since records about them are still likely."""


def tally_task(task: Task, root: Turn | None, children: list[Turn]) -> Tally:
    """`children` are in order, and are those that the task has not settled. It settles more of them if it can."""
    earlier = task.settled.tally if task.settled else Tally()
    if len(children) > 2 * UNSETTLED_TURNS and children[-UNSETTLED_TURNS].facts.request:
        before = children[-UNSETTLED_TURNS].dated_at
        earlier = _sum([earlier, *(_tally(turn) for turn in children if turn.dated_at < before)])
        task.settled, children = Settled(to_micros(before), earlier), [t for t in children if t.dated_at >= before]
    return _sum([_tally(root) if root else Tally(), earlier, *map(_tally, children)])


def unsettled_from(task: Task) -> datetime | None:
    return to_datetime(task.settled.before) if task.settled else None


def _tally(turn: Turn) -> Tally:
    counts = Tally(1, turn.searches, turn.page_visits, turn.calls)
    if not (request := turn.facts.request):
        # A turn that continues another, and whose response is not in the capture, has no count either.
        return counts._replace(all_counted=bool(turn.status or not turn.follows))
    model, tier, usage = request.model or turn.facts.requested_model or "", request.tier or "", request.usage
    writes = request.cache_writes or CacheWrites()
    use = ContainerUse(
        turn.facts.memory or "", ((to_micros(turn.dated_at), to_micros(turn.ended_at or turn.dated_at)),)
    )
    return counts._replace(
        model=model,
        tier=tier,
        requests=(CountedRequests(turn.subagent_key, model, tier, usage, writes),) if usage else (),
        containers=dict.fromkeys(turn.containers, use),
        all_counted=usage is not None,
    )


def _sum(tallies: list[Tally]) -> Tally:
    calls, uses = Counter[str](), dict[str, list[ContainerUse]]()
    for tally in tallies:
        calls.update(tally.calls)
        for id, use in tally.containers.items():
            uses.setdefault(id, []).append(use)
    return Tally(
        turn_count=sum(each.turn_count for each in tallies),
        searches=sum(each.searches for each in tallies),
        page_visits=sum(each.page_visits for each in tallies),
        calls=dict(calls),
        model=next((each.model for each in tallies if each.model), ""),
        tier=next((each.tier for each in tallies if each.tier is not None), None),
        requests=tuple(_grouped(counted for each in tallies for counted in each.requests)),
        containers={id: _joined(each) for id, each in uses.items()},
        all_counted=all(each.all_counted for each in tallies),
    )


def _grouped(requests: Iterable[CountedRequests]) -> Iterator[CountedRequests]:
    groups: dict[object, CountedRequests] = {}
    for each in requests:
        key = each.subagent_key, each.model, each.tier, each.usage.input_tokens > LONG_CONTEXT_TOKENS * each.number
        if held := groups.get(key):
            usage, writes = held.usage.plus(each.usage), held.cache_writes.plus(each.cache_writes)
            each = held._replace(usage=usage, cache_writes=writes, number=held.number + each.number)
        groups[key] = each
    return iter(groups.values())


def _joined(uses: list[ContainerUse]) -> ContainerUse:
    memory = next((use.memory for use in uses if use.memory), "")
    return ContainerUse(memory, tuple(span for use in uses for span in use.spans))
