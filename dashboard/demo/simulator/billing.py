"""The simulated Costs API. It bills what the sessions really used, with the cache writes that they never report."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal

from dashboard.demo.simulator.session import SimulatedSession
from sessions.domain.exact_json import Json, Number

DAY = 86_400
PROJECT_ID = "proj_simulated"
USD_PER_MILLION_INPUT = {"gpt-6-astra": Decimal(10), "gpt-6-sol": Decimal(2), "gpt-6-luna": Decimal("0.1")}
TIMES_INPUT = {"input": "1", "input_cached": "0.1", "input_cache_write_30m": "1.25", "output": "5"}
USD_PER_MINUTE = {"small": Decimal("0.0015"), "medium": Decimal("0.006"), "large": Decimal("0.024")}


def costs_page(sessions: Iterable[SimulatedSession], start_time: int, days: int) -> Json:
    amounts: defaultdict[int, defaultdict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    for session in sessions:
        for at, line_item, amount in _charges(session):
            amounts[at // DAY][line_item] += amount
    first, today = start_time // DAY, int(time.time()) // DAY
    buckets = [
        {"object": "bucket", "start_time": day * DAY, "end_time": (day + 1) * DAY, "results": _results(amounts[day])}
        for day in range(first, min(first + days, today + 1))
    ]
    more = first + days <= today
    return {
        "object": "page",
        "data": buckets,
        "has_more": more,
        "next_page": str((first + days) * DAY) if more else None,
    }


def _charges(session: SimulatedSession) -> Iterator[tuple[int, str, Decimal]]:
    for at, model, usage in session.consumed:
        uncached = usage.input_tokens - usage.cached_tokens
        counts = (uncached - uncached // 2, usage.cached_tokens, uncached // 2, usage.output_tokens)
        for (token_type, times), count in zip(TIMES_INPUT.items(), counts, strict=True):
            yield (
                at,
                f"{model}, {token_type}",
                USD_PER_MILLION_INPUT.get(model, Decimal(1)) * Decimal(times) * count / 10**6,
            )
    created_at = session.object["created_at"]
    if searches := sum(item["type"] == "web_search_call" and item["status"] == "completed" for item in session.items):
        yield created_at, "web search tool calls", Decimal("0.01") * searches
    ended = [turn for turn in session.turns if turn["completed_at"] and not turn["subagent_id"]]
    if ended and (size := session.object["environment"].get("container_size")):
        seconds = sum(turn["completed_at"] - turn["started_at"] for turn in ended)
        yield created_at, "container minutes", USD_PER_MINUTE[size] * max(5, math.ceil(seconds / 60))


def _results(amounts: dict[str, Decimal]) -> list[Json]:
    common = {"object": "organization.costs.result", "api_source": "agents_api", "project_id": PROJECT_ID}
    return [
        common | {"line_item": name, "amount": {"value": Number(f"{amount:f}"), "currency": "usd"}}
        for name, amount in amounts.items()
    ]
