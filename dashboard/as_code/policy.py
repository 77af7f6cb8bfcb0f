"""The `policy` section. It is cut from the file as text, so its comments and its digits are stored as written."""

import re
from contextlib import suppress
from dataclasses import dataclass

from yaml import ScalarNode

from approvals.core.policy_changes import SAVE_POLICY
from approvals.core.policy_preview import preview
from approvals.core.policy_versions import current_version, policy_in, warnings_about
from approvals.policy.nodes import line_of
from approvals.policy.reading import read_policy
from approvals.policy.rules import Policy
from dashboard.as_code.document import Section, read_sections
from dashboard.as_code.plan import Plan
from dashboard.as_code.writing import inline
from sessions.access.models import Project
from sessions.infrastructure.errors import Refused

NO_RULES = "rules: []\n"
# Not in brackets, where it is part of the name of a rule that was given none.
_A_LINE = re.compile(r"(?<!\()\b([Ll]ine) ([0-9]+)")


@dataclass(frozen=True)
class Excerpt:
    source: str
    first_line: int
    keeps_lines: bool = True
    """False for a string in quotes, whose lines are not the file's."""

    def read(self) -> Policy:
        try:
            return read_policy(self.source)
        except Refused as refusal:
            raise Refused(self.placed(str(refusal))) from None

    def placed(self, message: str) -> str:
        """Return a message with the file's line numbers in place of the policy's."""
        if not message.startswith("Line "):
            return f"Line {self.first_line}: {message}"
        if not self.keeps_lines:
            return f"Line {self.first_line}: in the quoted policy, l{message[1:]}"
        return _A_LINE.sub(lambda found: f"{found[1]} {int(found[2]) + self.first_line - 1}", message)


def export(project: Project) -> str:
    """Write the policy indented under its key.

    The few that cannot be, such as one that starts with `---`, become a string.
    """
    source = _stored(project)
    indented = re.sub("(?m)^(?=.)", "  ", source.rstrip("\n")) + "\n"
    for written in (f"policy:\n{indented}", f"policy: |2\n{indented}"):
        with suppress(Refused):
            if _same(excerpt_of(read_sections(written)["policy"]).source, source):
                return written
    return f"policy: {inline(source)}\n"


def plan(plan: Plan, section: Section) -> None:
    (excerpt := excerpt_of(section)).read()
    if not _same(excerpt.source, _stored(plan.project)):
        plan.add(section.key, SAVE_POLICY.step(source=excerpt.source))


def effects(project: Project, section: Section) -> list[str]:
    """Say what the policy would have done otherwise, to the calls on record."""
    draft = (excerpt := excerpt_of(section)).read()
    if _same(excerpt.source, _stored(project)):
        return []
    replayed = preview(project, draft, policy_in(current_version(project)))
    named = ((f"“{each.rule.name}”" if each.rule else "No rule", each) for each in replayed if each.changed)
    return [f"{name}: {each.count} recorded, {each.changed} treated differently." for name, each in named]


def warnings(project: Project, section: Section) -> list[str]:
    excerpt = excerpt_of(section)
    return [excerpt.placed(warning) for warning in warnings_about(project, excerpt.read())]


def excerpt_of(section: Section) -> Excerpt:
    key, value = section.key, section.value
    if isinstance(value, ScalarNode):
        is_block = value.style == "|"
        source = value.value.replace("\r\n", "\n")  # As it is stored. A quoted string can have them as escapes.
        return Excerpt(source, line_of(value) + is_block, keeps_lines=is_block)
    if section.in_braces or line_of(value) == line_of(key):
        start, end = (mark.index - key.end_mark.index for mark in (value.start_mark, value.end_mark))
        return Excerpt(section.text[start:end] + "\n", line_of(value))
    lines = section.text.split("\n")[1:]
    while lines and (not lines[-1].strip() or lines[-1][: key.start_mark.column + 1].endswith("#")):
        lines.pop()  # A comment that is not indented is about the next section.
    indentation = re.compile(f"^ {{0,{value.start_mark.column}}}")
    return Excerpt("".join(indentation.sub("", line) + "\n" for line in lines), line_of(key) + 1)


def _stored(project: Project) -> str:
    return version.source if (version := current_version(project)) else NO_RULES


def _same(one: str, other: str) -> bool:
    return one.rstrip() == other.rstrip()
