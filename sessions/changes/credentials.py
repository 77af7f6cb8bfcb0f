"""Changes that yield a key or a link.

The secret is made when the change is proposed, and shown once to whoever proposes it. Only its digest waits, so
the secret is never stored, the approver never sees it, and it opens nothing until the change is applied.
"""

from collections.abc import Iterator, Sequence

from sessions.access import keys, links
from sessions.access.models import Link, Membership, Project
from sessions.access.people import find_member
from sessions.changes.kinds import Kind, Step, register
from sessions.changes.people import access_of, lock_account, warn_of_other_resets
from sessions.domain.exact_json import Json
from sessions.domain.lenient import digest, label

_LINKS = {
    Link.Purpose.INVITATION.value: "Invite {user}",
    Link.Purpose.RESET.value: "Issue a link that sets the password of {user}",
    Link.Purpose.SIGN_IN.value: "Issue a link that signs in as {user}",
}


def new_key(name: str, scopes: Sequence[str], owner: Membership | None = None) -> tuple[Step, str]:
    """Return the step, and the key itself."""
    secret = keys.new_secret()
    known_by = {"prefix": keys.prefix_of(secret), "digest": digest(secret).hex()}
    return _KEY.step(name=label(name, 100), scopes=list(scopes), owner=owner and str(owner), **known_by), secret


def new_link(
    purpose: str, username: str, roles: Sequence[str] = (), issuer: Membership | None = None
) -> tuple[Step, str]:
    """Return the step, and the link's path."""
    path, fingerprint = links.new_path()
    step = _LINK.step(
        purpose=purpose, user=username, roles=list(roles), issuer=issuer and str(issuer), digest=fingerprint
    )
    return step, path


class CreateKey(Kind):
    name = "key.create"

    def title(self, arguments: Json) -> str:
        return f"Create the key {arguments['name']}"

    def state(self, project: Project, arguments: Json) -> str:
        lines = [access_of(project, arguments["owner"])] if arguments["owner"] else []
        for key in project.keys.filter(digest=arguments["digest"]):
            lines += [f"Key: {key.name} ({key.prefix})", f"Scopes: {', '.join(key.scopes)}"]
            lines += [f"Owner: {key.owner or 'nobody'}"]
        return "\n".join(lines)

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        owner = find_member(project, arguments["owner"]) if arguments["owner"] else None
        known_by = {"prefix": arguments["prefix"], "fingerprint": arguments["digest"]}
        keys.store_key(project, arguments["name"], arguments["scopes"], **known_by, owner=owner, by=by)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        acting = f", and can use it in the name of {arguments['owner']}" if arguments["owner"] else ""
        yield f"Whoever proposed this holds the key{acting}."


class IssueLink(Kind):
    name = "link.issue"

    def title(self, arguments: Json) -> str:
        return _LINKS[arguments["purpose"]].format(user=arguments["user"])

    def state(self, project: Project, arguments: Json) -> str:
        lines = [access_of(project, arguments["user"])]
        for link in project.links.filter(digest=arguments["digest"]):
            lines += [f"One-time link: {link.get_purpose_display().lower()}"]
            lines += [f"Role on joining: {role}" for role in link.roles]
        return "\n".join(lines)

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        link = Link(project=project, purpose=arguments["purpose"], username=arguments["user"], roles=arguments["roles"])
        link.issuer = find_member(project, arguments["issuer"]) if arguments["issuer"] else None
        link.digest = arguments["digest"]
        links.store_link(link, by=by)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        user = arguments["user"]
        yield f"Whoever proposed this holds the link. Check with {user} that they expect it, and that it reaches them."
        if arguments["purpose"] == Link.Purpose.INVITATION:
            yield from warn_of_other_resets(project, user)

    def lock_first(self, project: Project, arguments: Json) -> None:
        lock_account(project, arguments["user"])

    def locked_out(self, arguments: Json) -> str:
        return str(arguments["user"]) if arguments["purpose"] == Link.Purpose.RESET else ""


_KEY = register(CreateKey())
_LINK = register(IssueLink())
