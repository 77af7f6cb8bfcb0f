"""A year of simulated sessions that are short enough to store 200,000 of them in minutes.

Each has one task: a request, a command, a function call in one of four, and an answer. It is captured as its saved
objects, with no stream. One command in twelve fails, and one task in fifty.
"""

import json
import time
from collections.abc import Iterable, Iterator
from random import Random

from benchmarks.workload import AGENTS, WORDS, text
from dashboard.demo.simulator.recording import Recording
from dashboard.demo.simulator.script import Call, Fail, Run, Say, Script, Step
from sessions.domain.exact_json import Json

COUNT = 200_000
YEAR = 365 * 86_400
# A few faults are common and most are rare. One failure in ten is like no other.
_FAULTS = [text(Random(number), 6) for number in range(300)]
_FAULT_WEIGHTS = [1 / rank for rank in range(1, len(_FAULTS) + 1)]


def lines(numbers: Iterable[int]) -> Iterator[bytes]:
    """Session 0 started a year ago, and session `COUNT` would have started an hour ago."""
    first = time.time() - 3_600 - YEAR
    for number in numbers:
        for record in _saved_objects(Random(number), first + YEAR * number / COUNT):
            yield json.dumps(record).encode() + b"\n"


def _saved_objects(random: Random, start: float) -> list[Json]:
    recording = Recording(random.choice(AGENTS), {"team": random.choice(WORDS[:8])}, start, random)
    recording.play(Script(text(random, 10), _steps(random)))
    session = recording.session
    saved = (session.object, session.counted(session.turns[0]), {"object": "list", "data": session.items})
    return [{"at": round(recording.time * 1000), "session_id": session.id, "event": each} for each in saved]


def _steps(random: Random) -> list[Step]:
    failed = random.random() < 1 / 12
    output = _failure(random) if failed else text(random, 20)
    steps: list[Step] = [Run(text(random, 3), output, int(failed), seconds=random.lognormvariate(1, 1))]
    if random.random() < 1 / 4:
        steps.append(Call(random.choice(WORDS[:20]), {"order": random.randrange(10**6)}, text(random, 5)))
    gave_up = random.random() < 1 / 50
    return [*steps, Fail("server_error", _failure(random)) if gave_up else Say(text(random, 20), final=True)]


def _failure(random: Random) -> str:
    [fault] = [text(random, 6)] if random.random() < 0.1 else random.choices(_FAULTS, _FAULT_WEIGHTS)
    return f"Error: {fault} at line {random.randrange(1000)}"
