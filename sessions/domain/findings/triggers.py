"""Notice what in a batch bears on skills and findings. A batch with nothing of the kind costs no query."""

from collections.abc import Iterable

from sessions.domain.facts import Fact, NoteKind, NoteSeen
from sessions.domain.findings.applying import apply_rules
from sessions.domain.findings.commands import documents_written, skill_folders
from sessions.domain.findings.describing import RESET, describe_setup
from sessions.domain.findings.skills import read_skills, record_skill_use, skills_of_environment
from sessions.domain.lenient import digest, mapping, printable, text
from sessions.domain.merge import Changes
from sessions.domain.tasks import Grouped
from sessions.formats.openai_items import Outcome
from sessions.log.segments import Entry
from sessions.projections.models import Item, Session, Turn

# What is remembered is packed with every batch. Keeping the first in sorted order gives the same in any arrival.
_MAX_REMEMBERED = 100


def check_batch(session: Session, facts: list[tuple[Entry, Fact]], changes: Changes, groups: list[Grouped]) -> None:
    """After the batch's tasks are saved, and before its session is."""
    state = session.state
    state.values.pop("new_findings", None)
    if session.erased_at:
        return
    mounts = skills_of_environment(session)
    remounted = _differs(session, "mounts", mounts, session.runtime)
    mounts += [skill for turn in changes.turns.values() for skill in read_skills(turn.state.get("skills"))]
    if new_paths := _learn_paths(session, {skill.path for skill in mounts} - {""}):
        # Commands that came earlier were read without knowing that these folders are skills.
        turns = {turn.pk: turn for turn in (*session.turns.all(), *changes.turns.values())}
        touched = _read_commands(session, session.items.filter(kind="command").iterator(100), turns)
    else:
        touched = _read_commands(session, changes.items, {turn.pk: turn for turn in changes.turns.values()})
    if mounts or touched:
        state.values["has_skills"] = True

    regrouped = bool(groups) and _differs(session, "tasks", [_outline(group) for group in groups])
    if state.get("has_skills") and (remounted or new_paths or regrouped or touched):
        record_skill_use(session, None if remounted or new_paths else [group.task.key for group in groups])
    changed = _differs(session, "setup", describe_setup(session), state.get("created_at") or state.get("first_seen"))
    if changed or regrouped or touched or any(_is_evidence(fact) for _, fact in facts):
        apply_rules(session)


def _differs(session: Session, name: str, *values: object) -> bool:
    """From what was last seen under this name."""
    seen, mark = session.state.values.setdefault("checked", {}), digest(repr(values)).hex()[:16]
    before, seen[name] = seen.get(name), mark
    return bool(before != mark)


def _outline(group: Grouped) -> object:
    turns = [(turn.key, read_skills(turn.state.get("skills"))) for turn in group.turns]
    return group.task.key, group.task.status, group.task.dated_at, turns


def _is_evidence(fact: Fact) -> bool:
    return isinstance(fact, NoteSeen) and (fact.kind == NoteKind.ARTIFACT or fact.key.startswith(RESET))


def _learn_paths(session: Session, paths: set[str]) -> bool:
    known = session.state.get("skill_paths") or []
    merged = sorted({*known, *paths})[:_MAX_REMEMBERED]
    if merged != known:
        session.state.values["skill_paths"] = merged
    return merged != known


def _read_commands(session: Session, items: Iterable[Item], turns: dict[int, Turn]) -> bool:
    """Remember what they show, so that none is read again. Return whether a turn touched a new skill."""
    touched = {}
    for item in (each for each in items if each.kind == "command"):
        arguments = mapping(item.step.arguments)
        command, cwd = text(arguments.get("command")), text(arguments.get("cwd"))
        if item.outcome == Outcome.OK and (paths := documents_written(command, cwd)):
            documents = dict(mapping(session.state.get("documents")))
            documents |= {path: min(item.key, documents.get(path, item.key)) for path in map(printable, paths)}
            session.state.values["documents"] = dict(sorted(documents.items())[:_MAX_REMEMBERED])
        if turn := turns.get(item.turn_id or 0):
            known = turn.state.get("skill_folders") or []
            found = skill_folders(command, cwd, session.state.get("skill_paths") or ())
            if (folders := sorted({*known, *found})[:_MAX_REMEMBERED]) != known:
                turn.state.values["skill_folders"], touched[turn.pk] = folders, turn
    for turn in touched.values():
        Turn.objects.filter(pk=turn.pk).update(packed_state=turn.state.pack())
    return bool(touched)
