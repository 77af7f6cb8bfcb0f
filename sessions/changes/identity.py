"""Changes to the names that people are known by, and to whether they need a second factor."""

from collections.abc import Iterator

from sessions.access import names, second_factor
from sessions.access.guard import lock_project
from sessions.access.models import Project
from sessions.changes.kinds import Kind, register
from sessions.changes.people import OfMember, access_of, find_membership
from sessions.domain.exact_json import Json


class SetNames(OfMember):
    name = "member.names"

    def title(self, arguments: Json) -> str:
        return f"Change the email and aliases of {arguments['user']}"

    def state(self, project: Project, arguments: Json) -> str:
        lines = [access_of(project, arguments["user"])]
        if member := find_membership(project, arguments["user"]):
            lines += [f"Email: {member.email}"] if member.email else []
            lines += [f"Alias: {each}" for each in names.aliases_of(member)]
        return "\n".join(lines)

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        member = self.member(project, arguments)
        names.set_email(member, arguments["email"], by=by)
        names.set_aliases(member, arguments["aliases"], by=by)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        yield f"{arguments['user']} could approve later requests that are asked under a name which this takes away."


class RequireSecondFactor(Kind):
    name = "project.second_factor"

    def title(self, arguments: Json) -> str:
        return "Require a second factor" if arguments["required"] else "Stop requiring a second factor"

    def state(self, project: Project, arguments: Json) -> str:
        return f"A second factor is {'required' if second_factor.is_required(project) else 'optional'}"

    def lock_first(self, project: Project, arguments: Json) -> None:
        lock_project(project)

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        second_factor.require_second_factor(project, arguments["required"], by=by)


SET_NAMES = register(SetNames())
REQUIRE_SECOND_FACTOR = register(RequireSecondFactor())
