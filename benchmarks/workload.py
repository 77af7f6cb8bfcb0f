"""Simulated sessions of about 250 records and 160 kB: three tasks with commands, streamed answers and a subagent."""

import json
import time
from collections.abc import Iterator
from itertools import accumulate
from random import Random
from string import ascii_lowercase

from dashboard.demo.simulator.recording import Recording
from dashboard.demo.simulator.script import Agent, Delegate, Helper, Run, Say, Script, Step
from sessions.domain.exact_json import Json

MONTH = 30 * 86_400
AGENTS = [
    Agent(name, model, "Do the work, and say what you did.", "medium")
    for name, model in (("migrator", "gpt-6-astra"), ("analyst", "gpt-6-sol"), ("triager", "gpt-6-luna"))
]
_spelling = Random(0)
WORDS = ["".join(_spelling.choices(ascii_lowercase, k=_spelling.randint(3, 9))) for _ in range(5_000)]
# As in real text, a word's frequency falls with its rank. That decides how well it compresses and indexes.
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def lines(count: int, first: int = 0) -> Iterator[bytes]:
    """The sessions are spread over the last thirty days."""
    for number in range(first, first + count):
        for envelope in session(Random(number), tasks=3):
            yield json.dumps(envelope).encode() + b"\n"


def session(random: Random, tasks: int) -> list[Json]:
    start = time.time() - random.uniform(3_600, MONTH)
    recording = Recording(random.choice(AGENTS), {"team": random.choice(WORDS[:8])}, start, random)
    for _ in range(tasks):
        helper = Helper("Checker", text(random, 12), [*_commands(random, 4), Say(text(random, 20), final=True)])
        steps = [Say(text(random, 45)), *_commands(random, 5), Delegate([helper]), Say(text(random, 80), final=True)]
        recording.play(Script(text(random, 12), steps))
    recording.read_saved_objects()
    return recording.envelopes


def _commands(random: Random, count: int) -> list[Step]:
    return [Run(text(random, 4), text(random, 120), int(random.random() < 0.05)) for _ in range(count)]


def text(random: Random, words: int) -> str:
    return " ".join(random.choices(WORDS, cum_weights=_WEIGHTS, k=words))
