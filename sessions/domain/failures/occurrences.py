"""One failure, of a call or of a turn."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sessions.domain.failures.patterns import MAX_MESSAGE_LENGTH, MAX_PATTERN_LENGTH, group_of, pattern_of
from sessions.domain.lenient import label
from sessions.domain.rows import Verdict
from sessions.domain.tasks import Group

NO_CAUSE = "The turn failed, and no cause was given."
_AROUND_THE_TURN = {"environment_failed": "The environment failed.", "session_failed": "The session failed."}


class Failure(NamedTuple):
    group: str
    tool: str
    """Empty for a turn."""
    pattern: str
    message: str
    at: datetime


def failure_of(tool: str, message: str, at: datetime) -> Failure:
    pattern = pattern_of(message)
    return Failure(group_of(tool, pattern), tool, pattern, label(message, MAX_PATTERN_LENGTH), at)


def failures_of_turns(group: Group) -> list[Failure]:
    """Of a task that has been judged. Only then are all of its turns at hand."""
    if group.task.verdict == Verdict.UNFINISHED:
        return []
    causes = list(_causes(group))
    if not causes and group.task.status == "failed":
        causes = [(NO_CAUSE, group.task.ended_at or group.task.dated_at)]
    return [failure_of("", message, at) for message, at in causes]


def _causes(group: Group) -> Iterator[tuple[str, datetime]]:
    """An error rises from a request through its agent to the session, and counts only where it began."""
    task, told = group.task, set[str]()
    failed = [turn for turn in group.turns if turn.status == "failed"]
    for turn in sorted(failed, key=lambda turn: (not turn.facts.request, not turn.subagent_key, turn.order)):
        message = label(turn.facts.error, MAX_MESSAGE_LENGTH)
        is_origin = turn.facts.request or (turn.subagent_key and not turn.named_task)
        if (message or turn.subagent_key) and (is_origin or not _repeats(message, told)):
            told.add(message)
            yield message or NO_CAUSE, turn.ended_at or turn.dated_at
    for reason in task.reasons:
        lead = _AROUND_THE_TURN.get(reason.code)
        if lead and not _repeats(cause := reason.message.removeprefix(lead).strip(), told):
            told.add(cause)
            yield reason.message, task.ended_at or task.dated_at


def _repeats(message: str, told: set[str]) -> bool:
    return any(each in message or message in each for each in told if each)
