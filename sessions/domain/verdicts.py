"""The rules that give a task its verdict. Pure functions: the caller gathers the evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from sessions.domain.call_ids import Place, with_results
from sessions.domain.rows import Reason, Verdict
from sessions.domain.steps import Outcome

NOUNS = {
    "command": "Command",
    "function": "Function call",
    "mcp": "MCP call",
    "browser": "Browser step",
    "code": "Code",
    "hosted": "Hosted tool",
    "image": "Image generation",
}


class Attempt(NamedTuple):
    """An item that can succeed or fail."""

    key: str
    kind: str
    title: str
    outcome: str
    problem: str
    action: int | None
    call_id: str
    place: Place = Place()
    not_before: datetime | None = None
    not_after: datetime | None = None


@dataclass
class Evidence:
    status: str
    """The root turn's. Empty if that turn is not in the capture."""
    error: str = ""
    failures: list[Reason] = field(default_factory=list)
    """Of the session, its environment, or the application's own check of the work."""
    lapses: list[Reason] = field(default_factory=list)
    """Subagent turns that failed, and evaluations that did not pass."""
    attempts: list[Attempt] = field(default_factory=list)
    """In the order that they were made."""
    withheld_calls: set[str] = field(default_factory=set)
    """The keys of calls that were not approved. Refusing to run one is the gate working, not an error."""
    failed_calls: set[str] = field(default_factory=set)
    """The keys of those that the application reported as failed, whatever it told the model."""


def judge(evidence: Evidence) -> tuple[Verdict, list[Reason]]:
    failures = list(evidence.failures)
    if evidence.status == "failed":
        failures.insert(0, Reason("turn_failed", evidence.error or "The turn failed, and no cause was given."))
    ended = evidence.status in ("completed", "failed", "cancelled")
    if not ended and not failures:
        return Verdict.UNFINISHED, []

    found = [*evidence.lapses, *_attempt_reasons(evidence)]
    errors = [reason for reason in found if reason.code not in ("recovered", "denied")]
    reasons = [*failures, *errors, *(reason for reason in found if reason.code in ("recovered", "denied"))]
    if failures:
        return Verdict.FAILED, reasons
    if evidence.status == "cancelled":
        return Verdict.CANCELLED, [Reason("cancelled", "The turn was cancelled."), *reasons]
    return Verdict.COMPLETED_WITH_ERRORS if errors else Verdict.COMPLETED, reasons


def worst(verdicts: set[str]) -> Verdict:
    return next((verdict for verdict in Verdict if verdict in verdicts), Verdict.UNFINISHED)


def _attempt_reasons(evidence: Evidence) -> Iterator[Reason]:
    attempts = [
        each._replace(outcome=Outcome.FAILED, problem="was reported as failed")
        if each.key in evidence.failed_calls and each.outcome != Outcome.FAILED
        else each
        for each in _with_results(evidence.attempts)
    ]
    successes = [(index, each) for index, each in enumerate(attempts) if each.outcome == Outcome.OK and each.action]
    last_in_turn = {(each.action, each.place.turn): index for index, each in successes}
    last_in_task = dict(sorted((each.action or 0, each.not_before) for _, each in successes if each.not_before))

    def recovered(index: int, failure: Attempt) -> bool:
        """Turns run side by side, so a success in another counts only if it is known to have come later."""
        elsewhere = last_in_task.get(failure.action or 0)
        later_elsewhere = bool(elsewhere and failure.not_after and elsewhere > failure.not_after)
        return later_elsewhere or last_in_turn.get((failure.action, failure.place.turn), -1) > index

    for index, each in enumerate(attempts):
        subject = f"{NOUNS.get(each.kind, 'Step')} {each.title}".strip()
        if each.outcome == Outcome.OK:
            continue
        if each.key in evidence.withheld_calls:
            yield Reason("denied", f"{subject} was not approved, so it did not run.", each.key)
        elif each.outcome != Outcome.FAILED:
            if each.kind in ("function", "mcp") and evidence.status == "completed":
                yield Reason("unanswered", f"{subject} was never answered.", each.key)
        elif recovered(index, each):
            yield Reason("recovered", f"{subject} {each.problem}, then succeeded on a later try.", each.key)
        else:
            yield Reason(
                "command_failed" if each.kind == "command" else "call_failed", f"{subject} {each.problem}.", each.key
            )


def _with_results(attempts: list[Attempt]) -> Iterator[Attempt]:
    """A call and its result are two items and one attempt."""
    answered = list(with_results(attempts))
    results, used = {call.key: result for call, result in answered}, {result.key for _, result in answered}
    for each in attempts:
        if (result := results.get(each.key)) and each.outcome != Outcome.FAILED:
            yield each._replace(outcome=result.outcome, problem=result.problem)
        elif each.key not in used:
            yield each
