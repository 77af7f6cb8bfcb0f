"""Every format that Watchbill reads."""

from collections.abc import Iterable

from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.facts import Fact, SessionFacts, SessionObserved, Stage, TextStreamed, TurnFacts, TurnObserved
from sessions.domain.lenient import digest, identifier, text
from sessions.domain.records import OWN_CHANNELS, Channel, Entry, Record
from sessions.domain.rows import AGENTS_API
from sessions.formats import (
    actions,
    agents_api,
    agents_sdk,
    chat_completions,
    codex_exec,
    codex_rollouts,
    opentelemetry,
    reports,
    responses,
)
from sessions.formats.base import Format

# The first that recognises a record takes it.
_IN_ORDER = (
    opentelemetry.FORMAT,
    codex_rollouts.FORMAT,
    codex_exec.FORMAT,
    chat_completions.FORMAT,
    responses.FORMAT,
    agents_sdk.FORMAT,
    reports.FORMAT,
    agents_api.FORMAT,
)
_FINGERPRINT_BYTES = 12
FORMATS = {each.name: each for each in _IN_ORDER}
RUNTIMES = dict(sorted((each.name, each.title) for each in _IN_ORDER if each.is_runtime))


def recognise(body: Json) -> Format | None:
    if "object" not in body and text(body.get("type")).startswith("agent."):
        return agents_api.FORMAT  # Its events are the most numerous, and it is the last to be asked.
    for each in _IN_ORDER:
        if each.recognises(body):
            return each
    return None


def format_of(record: Record) -> Format:
    """Version 1 of the log stored no format, so its records are told apart as they were then."""
    if record.format:
        return FORMATS[record.format]
    if record.response_id:
        return responses.FORMAT
    then = (each for each in (agents_sdk.FORMAT, reports.FORMAT) if each.recognises(record.body))
    return next(then, agents_api.FORMAT)


def fingerprint(record: Record) -> bytes:
    """Equal for two records of a session exactly when one repeats the other."""
    identity = format_of(record).identity(record)
    return digest(f"id {identity}" if identity else f"at {record.at} {exact_json.comparable(record.body)}")[
        :_FINGERPRINT_BYTES
    ]


def facts_in(entries: Iterable[Entry]) -> list[tuple[Entry, Fact]]:
    facts, latest = list[tuple[Entry, Fact]](), dict[str, Entry]()
    for entry in entries:
        if entry.origin.channel in OWN_CHANNELS:
            facts += actions.read_facts(entry)
            continue
        format = format_of(entry.record)
        if entry.origin.channel == Channel.GATEWAY and entry.record.response_id:
            key_name = entry.origin.actor.removeprefix("key:").rpartition(" (")[0]
            facts.append((entry, TurnObserved(identifier(entry.record.response_id), TurnFacts(key_name=key_name))))
        for fact in format.facts(entry.record):
            facts.append((entry, fact))
            # The Agents API is the default, and yields to any other.
            if format.name != AGENTS_API and format.is_runtime and not isinstance(fact, TextStreamed):
                latest[format.name] = max(entry, latest.get(format.name, entry), key=lambda each: each.observed)
    for name, entry in latest.items():
        facts.append((entry, SessionObserved(SessionFacts(runtime=name), stage=Stage.ANNOUNCED)))
    return facts
