"""Which skills each task had, and which it used. No event reports use, so it is inferred from commands."""

import posixpath
import re
from collections import defaultdict
from typing import Any

from sessions.domain.findings.description import Skill
from sessions.domain.lenient import digest, label, mapping, sequence, text, whole_number
from sessions.projections.findings.models import SkillUse
from sessions.projections.models import Runtime, Session, Turn

# A hosted container unpacks an uploaded skill into a folder with this after its name.
_UPLOADED = re.compile(r"-[0-9a-f]{32}$")


def read_skills(listed: Any) -> list[Skill]:
    skills = []
    for skill in map(mapping, sequence(listed)):
        if name := label(skill.get("name")) or label(skill.get("skill_id")):
            description = text(skill.get("description"))
            if "skill_id" in skill:
                version = label(skill.get("version"), 50) or str(whole_number(skill.get("version")) or "default")
            else:
                # It has no number, and its description is what decides when it is chosen.
                version = f"{'local' if 'path' in skill else 'inline'} {digest(description).hex()[:6]}"
            path = posixpath.normpath(label(skill.get("path"))).strip(".")
            skills.append(Skill(name, version, label(description, 1024), path.rstrip("/")))
    return skills


def skills_of_environment(session: Session) -> list[Skill]:
    return read_skills(mapping(session.state.get("environment")).get("skills"))


def skills_of_turn(session: Session, turn: Turn) -> list[Skill]:
    if session.runtime == Runtime.AGENTS_API:
        return skills_of_environment(session)
    return read_skills(turn.state.get("skills"))


def match_folders(mounted: set[Skill], folders: set[str]) -> dict[tuple[str, str], tuple[bool, bool]]:
    """Whether each name and version was mounted, and whether it was used."""
    used, strays = set[Skill](), set[str]()
    for folder in folders:
        names = {folder, _UPLOADED.sub("", folder)}
        owners = {skill for skill in mounted if names & {skill.name, skill.path, posixpath.basename(skill.path)}}
        used |= owners
        if not owners and "/" not in folder:
            strays.add(folder)
    # A reference can give only an id. If there is one such, and one uploaded folder left over, they are the same.
    nameless = {skill for skill in mounted - used if skill.name.startswith("skill_") and not skill.description}
    uploaded = set(filter(_UPLOADED.search, strays))
    if len(nameless) == len(uploaded) == 1:
        used, strays = used | nameless, strays - uploaded
    uses = {(_UPLOADED.sub("", folder), ""): (False, True) for folder in strays}
    return uses | {(skill.name, skill.version): (True, skill in used) for skill in mounted}


def record_skill_use(session: Session, task_keys: list[str] | None) -> None:
    """For these tasks, or for all."""
    tasks, turns = session.tasks.filter(turn_count__gt=0), session.turns.all()
    if task_keys is not None:
        tasks, turns = tasks.filter(key__in=task_keys), turns.filter(task_key__in=task_keys)
    mounted: defaultdict[str, set[Skill]] = defaultdict(set)
    folders: defaultdict[str, set[str]] = defaultdict(set)
    for turn in turns:
        mounted[turn.task_key].update(skills_of_turn(session, turn))
        folders[turn.task_key].update(turn.state.get("skill_folders") or ())
    SkillUse.objects.filter(task__in=tasks).delete()
    SkillUse.objects.bulk_create(
        SkillUse(task_id=pk, name=name, version=version, mounted=was_mounted, used=was_used)
        for pk, key in tasks.values_list("pk", "key")
        for (name, version), (was_mounted, was_used) in match_folders(mounted[key], folders[key]).items()
    )
