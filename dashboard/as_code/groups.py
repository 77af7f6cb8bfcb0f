"""The `groups` section: each reviewer group, with the usernames of its members."""

from yaml import Node

from approvals.policy.nodes import refuse
from dashboard.as_code.document import Section
from dashboard.as_code.nodes import items, pairs, text
from dashboard.as_code.plan import Plan
from dashboard.as_code.writing import inline
from sessions.access.models import Membership, Project, Role
from sessions.changes.people import CREATE_GROUP, DELETE_GROUP, SET_GROUPS
from sessions.domain.lenient import label


def export(project: Project) -> str:
    groups = {
        each.name: sorted(map(str, each.members.all())) for each in project.groups.prefetch_related("members__user")
    }
    lines = "".join(f"  {inline(name)}: {inline(groups[name])}\n" for name in sorted(groups))
    return f"groups:\n{lines}" if lines else "groups: {}\n"


def plan(plan: Plan, section: Section) -> None:
    members = {str(each): each for each in plan.project.memberships.select_related("user").prefetch_related("groups")}
    wanted: dict[Membership, list[str]] = {members[name]: [] for name in sorted(members)}
    unlisted = set(plan.project.groups.values_list("name", flat=True))
    for group, key, listed in pairs(section.value, "`finance: [ann, bob]`"):
        if group not in unlisted:
            plan.add(key, CREATE_GROUP.step(group=group))
        unlisted.discard(group)
        for node in items(listed):
            if group in wanted[member := _member(node, members)]:
                refuse(node, f"{member} is in this group twice")
            wanted[member].append(group)
            if not member.has(Role.REVIEWER):
                plan.warn(
                    node, f"{member} {'is not a reviewer' if member.active else 'is deactivated'}, so cannot vote"
                )
    for member, groups in wanted.items():
        if set(groups) != set(map(str, member.groups.all())):
            plan.add(section.key, SET_GROUPS.step(user=str(member), groups=sorted(groups)))
    for group in sorted(unlisted):
        # Last, when the new policy and routes no longer name it.
        plan.add(section.key, DELETE_GROUP.step(group=group), last=True)


def _member(node: Node, members: dict[str, Membership]) -> Membership:
    name = text(node)
    found = members.get(name) or next((each for each in members.values() if str(each).lower() == name.lower()), None)
    return found or refuse(node, f"nobody in this project has the username “{label(name, 50)}”. Add them first")
