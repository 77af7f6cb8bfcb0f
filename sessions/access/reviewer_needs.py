"""What relies on a project's reviewers. The apps above this one say so through a hook."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from django.utils.text import get_text_list

from sessions.access.models import Membership, Project, Role


@dataclass(frozen=True)
class Need:
    """A rule of the policy, or an open request, needs this many reviewers."""

    count: int
    groups: frozenset[str]
    """Empty if any reviewer will do."""
    rule: str = ""
    request: str = ""


Hook = Callable[[Project], Iterable[Need]]
_hooks: list[Hook] = []


def register_needs(hook: Hook) -> None:
    if hook not in _hooks:
        _hooks.append(hook)


def uses_of_groups(project: Project) -> dict[str, str]:
    """Return what names each group, in words. A group that nothing names is left out."""
    naming = defaultdict(list)
    for need in _needs(project):
        for name in need.groups:
            naming[name].append(need)
    return {name: _in_words(needs) for name, needs in naming.items()}


def shortages(project: Project, *, without: Membership | None = None) -> list[str]:
    """Return a sentence for each need that the project's reviewers cannot meet."""
    members = project.memberships.prefetch_related("groups")
    groups_of_each = [
        set(map(str, each.groups.all())) for each in members if each.has(Role.REVIEWER) and each != without
    ]
    alike = defaultdict(list)
    for need in _needs(project):
        alike[need.count, need.groups].append(need)
    sentences = []
    for (count, groups), needs in alike.items():
        if (left := sum(not groups or bool(groups & theirs) for theirs in groups_of_each)) < count:
            source = f" from {' or '.join(sorted(groups))}" if groups else ""
            sentences.append(f"Too few reviewers for {_in_words(needs)}: {count} needed{source}, {left} left.")
    return sentences


def _needs(project: Project) -> Iterator[Need]:
    for hook in _hooks:
        yield from hook(project)


def _in_words(needs: list[Need]) -> str:
    parts = []
    if rules := list(dict.fromkeys(f"“{need.rule}”" for need in needs if not need.request)):
        parts.append(f"the policy’s rule{'s' * (len(rules) > 1)} {get_text_list([*rules], 'and')}")
    if requests := len({need.request for need in needs if need.request}):
        parts.append(f"{requests:,} open request{'s' * (requests > 1)}")
    return " and ".join(parts)
