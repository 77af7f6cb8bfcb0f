"""Changes to who is in a project, and to their roles and groups. `user` is a username."""

from collections.abc import Iterator

from sessions.access import people
from sessions.access.guard import lock_rules, projects_of
from sessions.access.models import Link, Membership, Project, Role, User
from sessions.changes.kinds import Kind, register
from sessions.domain.exact_json import Json
from sessions.infrastructure.errors import Refused


def find_membership(project: Project, username: str) -> Membership | None:
    return project.memberships.filter(user__username__iexact=username).first()


def access_of(project: Project, username: str) -> str:
    if member := find_membership(project, username):
        lines = [f"{member} is {'active' if member.active else 'deactivated'}"]
        lines += [*(f"Role: {role}" for role in sorted(member.roles)), *(f"Group: {g}" for g in member.groups.all())]
    else:
        lines = [f"{username} is not in this project" if people.find_user(username) else f"{username} has no account"]
    if resets := _count_resets_elsewhere(project, username):  # So that one more outdates a change that has been read.
        lines.append(f"Reset links from other projects: {resets}")
    return "\n".join(lines)


def warn_of_other_resets(project: Project, username: str) -> Iterator[str]:
    """Warn if another project has issued a reset link for the account.

    While an account is not active here, another project can hand it over without asking this one.
    """
    if _count_resets_elsewhere(project, username):
        yield f"Another project once issued a link to set the password of {username}. Check that the account is theirs."


def _count_resets_elsewhere(project: Project, username: str) -> int:
    return Link.objects.filter(purpose=Link.Purpose.RESET, username__iexact=username).exclude(project=project).count()


def lock_account(project: Project, username: str) -> None:
    for each in projects_of(username, also=project):
        lock_rules(each)


class OfMember(Kind):
    def state(self, project: Project, arguments: Json) -> str:
        return access_of(project, arguments["user"])

    def member(self, project: Project, arguments: Json) -> Membership:
        if member := find_membership(project, arguments["user"]):
            return member
        raise Refused(f"{arguments['user']} is not in {project.slug}.")


class AddMember(OfMember):
    """`password_hash` is optional, and is for an account that is new."""

    name = "member.add"

    def title(self, arguments: Json) -> str:
        return f"Add {arguments['user']}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        if (user := people.find_user(arguments["user"])) is None:
            user = people.create_user(arguments["user"], password=None)
            if arguments.get("password_hash"):
                User.objects.filter(pk=user.pk).update(password=arguments["password_hash"])
        people.add_member(project, user, arguments["roles"], by=by)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        if arguments.get("password_hash") and not people.find_user(arguments["user"]):
            yield f"Whoever proposed this chose the password, and can sign in as {arguments['user']}."
        yield from warn_of_other_resets(project, arguments["user"])


class SetRoles(OfMember):
    name = "member.roles"

    def title(self, arguments: Json) -> str:
        return f"Change the roles of {arguments['user']}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        people.set_roles(self.member(project, arguments), arguments["roles"], by=by)

    def demoted(self, arguments: Json) -> str:
        return "" if Role.ADMIN in arguments["roles"] else str(arguments["user"])


class SetGroups(OfMember):
    name = "member.groups"

    def title(self, arguments: Json) -> str:
        return f"Change the groups of {arguments['user']}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        people.set_groups(self.member(project, arguments), arguments["groups"], by=by)


class Deactivate(OfMember):
    name = "member.deactivate"

    def title(self, arguments: Json) -> str:
        return f"Deactivate {arguments['user']}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        people.deactivate(self.member(project, arguments), by=by)

    def demoted(self, arguments: Json) -> str:
        return str(arguments["user"])


class Reactivate(OfMember):
    name = "member.reactivate"

    def title(self, arguments: Json) -> str:
        return f"Reactivate {arguments['user']}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        people.reactivate(self.member(project, arguments), by=by)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        return warn_of_other_resets(project, arguments["user"])


class RemoveSecondFactor(OfMember):
    name = "member.second_factor"

    def title(self, arguments: Json) -> str:
        return f"Remove the authenticator app of {arguments['user']}"

    def state(self, project: Project, arguments: Json) -> str:
        added = people.second_factor_added_at(self.member(project, arguments).user)
        factor = f"Authenticator app, added {added:%Y-%m-%d %H:%M:%S} UTC" if added else "No authenticator app"
        return f"{super().state(project, arguments)}\n{factor}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        people.remove_second_factor(self.member(project, arguments).user, by=by)

    def lock_first(self, project: Project, arguments: Json) -> None:
        lock_account(project, arguments["user"])

    def locked_out(self, arguments: Json) -> str:
        return str(arguments["user"])


class _OfGroup(Kind):
    def state(self, project: Project, arguments: Json) -> str:
        if (group := project.groups.filter(name=arguments["group"]).first()) is None:
            return ""
        return "\n".join([f"Group: {group}", *sorted(f"Member: {each}" for each in group.members.all())])


class CreateGroup(_OfGroup):
    name = "group.create"

    def title(self, arguments: Json) -> str:
        return f"Create the group {arguments['group']}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        people.ensure_group(project, arguments["group"], by=by)


class DeleteGroup(_OfGroup):
    name = "group.delete"

    def title(self, arguments: Json) -> str:
        return f"Delete the group {arguments['group']}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        if group := project.groups.filter(name=arguments["group"]).first():
            people.delete_group(group, by=by)


ADD_MEMBER = register(AddMember())
SET_ROLES = register(SetRoles())
SET_GROUPS = register(SetGroups())
DEACTIVATE = register(Deactivate())
REACTIVATE = register(Reactivate())
REMOVE_SECOND_FACTOR = register(RemoveSecondFactor())
CREATE_GROUP = register(CreateGroup())
DELETE_GROUP = register(DeleteGroup())
