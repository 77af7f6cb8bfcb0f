"""Gather what the verdict rules need for the tasks that changed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta

from sessions.domain.chains import last_of
from sessions.domain.facts import NoteKind
from sessions.domain.lenient import label
from sessions.domain.tasks import Grouped
from sessions.domain.verdicts import Attempt, Evidence, Reason, judge
from sessions.projections.edits import EDITABLE_KINDS, EditedCall, Edits
from sessions.projections.models import Item, Note, Session, Task, Turn

_KINDS = (NoteKind.EVALUATION, NoteKind.ENVIRONMENT_FAILURE)
_NEVER_FAIL = ("user", "message", "answer", "reasoning")
_MESSAGE_LENGTH = 1000


def judge_tasks(session: Session, groups: list[Grouped]) -> None:
    if not groups:
        return
    noted = session.state.get("has_failures") or session.state.get("has_evaluations")
    notes = list(session.notes.filter(kind__in=_KINDS).order_by("at", "key")) if noted else []
    failed_task = _last_root(session) if session.status == "failed" else None
    attempts = _attempts(
        [group for group in groups if _needs_attempts(group, bool(notes or failed_task or group.task.checked))]
    )
    steps = _approval_steps(session, {each.call_id for task in attempts.values() for each in task} - {""})
    withheld = {note.call_id for note in steps if note.state.get("status") in ("denied", "expired")}
    edits = Edits(steps)
    for group in groups:
        task, own = group.task, [turn for turn in group.turns if not turn.subagent_key and not turn.named_task]
        evidence = Evidence(
            status=task.status,
            error=label(last_of(own).state.get("error") if own else "", _MESSAGE_LENGTH),
            failures=[*_environment_failures(group, notes), *_failed_checks(group)],
            lapses=[*_failed_subagents(group), *_cut_short(own), *_failed_evaluation(group, notes)],
            attempts=[_as_it_ran(each, edits.of_call(session.pk, each.call_id)) for each in attempts[task.key]],
            withheld_calls=withheld,
        )
        if task.key == failed_task:
            cause = label(session.state.get("error"), _MESSAGE_LENGTH)
            evidence.failures.append(Reason("session_failed", f"The session failed. {cause}".strip()))
        task.verdict, reasons = judge(evidence)
        task.reasons = [asdict(reason) for reason in reasons]


def _needs_attempts(group: Grouped, may_have_failed: bool) -> bool:
    """Reading a task's items is put off until it ends, so that a long task costs no more per batch than a short one."""
    running = group.task.status in ("", "queued", "in_progress", "waiting")
    return (may_have_failed or not running) and any(turn.trouble_count for turn in group.turns)


def _attempts(groups: list[Grouped]) -> defaultdict[str, list[Attempt]]:
    turns = {turn.pk: (group.task.key, turn) for group in groups for turn in group.turns}
    columns = ("turn", "started_at", "ended_at", "key", "kind", "title", "outcome", "problem", "action", "call_id")
    if not turns:
        return defaultdict(list)
    items = Item.objects.filter(turn__in=turns).exclude(kind__in=_NEVER_FAIL).values_list(*Item.ORDER, *columns)
    found = defaultdict(list)
    for _, _, _, turn_id, started_at, ended_at, *described in sorted(items, key=lambda row: row[:3]):
        task_key, turn = turns[turn_id]
        not_before, not_after = started_at or ended_at or turn.started_at, ended_at or turn.ended_at
        found[task_key].append(Attempt(*described)._replace(turn=turn_id, not_before=not_before, not_after=not_after))
    return found


def _approval_steps(session: Session, call_ids: set[str]) -> list[Note]:
    return list(session.notes.filter(kind=NoteKind.APPROVAL, call_id__in=call_ids).order_by("at", "record"))


def _as_it_ran(attempt: Attempt, edit: EditedCall | None) -> Attempt:
    return attempt._replace(title=edit.beside(attempt.title)) if edit and attempt.kind in EDITABLE_KINDS else attempt


def _last_root(session: Session) -> str | None:
    return session.turns.filter(subagent_key="").order_by("dated_at", "key").values_list("key", flat=True).last()


def _environment_failures(group: Grouped, notes: list[Note]) -> Iterator[Reason]:
    for note in notes:
        in_task = any(turn.key == note.turn_key for turn in group.turns) if note.turn_key else _during(group.task, note)
        if note.kind == NoteKind.ENVIRONMENT_FAILURE and in_task:
            cause = label(note.state.get("message"), _MESSAGE_LENGTH)
            yield Reason("environment_failed", f"The environment failed. {cause}")


def _during(task: Task, note: Note) -> bool:
    """Turn times are whole seconds. A failure in a task's last second is its own only if it did not complete."""
    if task.ended_at is None:
        return task.dated_at <= note.at
    return task.dated_at <= note.at < task.ended_at + timedelta(seconds=task.status != "completed")


def _failed_checks(group: Grouped) -> Iterator[Reason]:
    latest = {note.state.get("name"): note.state for note in group.noted(NoteKind.CHECK)}
    for name, check in latest.items():
        if not check.get("passed"):
            yield Reason("check_failed", f"The application's check “{name}” failed. {check.get('detail')}".strip())


def _failed_subagents(group: Grouped) -> Iterator[Reason]:
    for turn in group.children:
        if turn.status == "failed" and turn.subagent_key:
            cause = label(turn.state.get("error"), _MESSAGE_LENGTH)
            yield Reason("subagent_failed", f"A subagent's turn failed. {cause}".strip(), turn_id=turn.key)


def _cut_short(turns: list[Turn]) -> Iterator[Reason]:
    for turn in turns:
        if turn.status == "completed" and turn.state.get("is_request") and turn.state.get("error"):
            yield Reason("cut_short", label(turn.state.get("error"), _MESSAGE_LENGTH), turn_id=turn.key)


def _failed_evaluation(group: Grouped, notes: list[Note]) -> Iterator[Reason]:
    evaluations = [note.state for note in notes if note.kind == NoteKind.EVALUATION and note.turn_key == group.task.key]
    last = max(evaluations, key=lambda state: state.get("iteration") or 0, default=None)
    if last and last.get("verdict") != "pass" and last.get("status") not in ("queued", "in_progress"):
        feedback = label(last.get("feedback") or last.get("error"), _MESSAGE_LENGTH)
        yield Reason("evaluation_failed", f"The outcome evaluation did not pass. {feedback}".strip())
