import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.db import transaction

from dashboard.management.base import ChangeWaits, WatchbillCommand, add_project_option
from sessions.access.models import Link, Membership, Project, Role
from sessions.access.names import aliases_of, fold_name, names_of
from sessions.access.people import create_user, find_member, find_user, parse_choices
from sessions.changes.credentials import new_link
from sessions.changes.identity import SET_NAMES
from sessions.changes.kinds import Step
from sessions.changes.models import Change
from sessions.changes.people import ADD_MEMBER, REMOVE_SECOND_FACTOR, SET_GROUPS, SET_ROLES, find_membership
from sessions.changes.proposing import submit
from sessions.log.segments import COMMAND_LINE
from sessions.outbox.alerts import public_address


class Command(WatchbillCommand):
    help = "Add an account to a project, change its names or access, or make a link to reset its password."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="add an account, or add an existing one to another project")
        add.add_argument("--password-stdin", action="store_true", help="otherwise a link to set one is printed")
        edit = actions.add_parser("edit", help="add aliases, or replace an email, roles or groups")
        edit.add_argument("--remove-alias", action="append", default=[], metavar="ID", help="can be repeated")
        for action in (add, edit):
            action.add_argument("--role", required=action is add, help=f"comma-separated: {', '.join(Role.values)}")
            action.add_argument("--group", help="comma-separated reviewer groups, created if new")
            action.add_argument("--email", metavar="ADDRESS", help="a name that applications know them by")
            action.add_argument("--alias", action="append", default=[], metavar="ID", help="another; can be repeated")
        reset = actions.add_parser("reset", help="print a one-time link to choose a new password")
        reset.add_argument("--second-factor", action="store_true", help="also remove their authenticator app")
        for action in (add, edit, reset):
            action.add_argument("name")
            add_project_option(action)

    def handle(self, *, action: str, name: str, **options: Any) -> None:
        if not all(map(str.strip, options.get("alias", ()))):
            raise CommandError("An alias cannot be empty.")
        if held := {"add": self._add, "edit": self._edit, "reset": self._reset}[action](name, options):
            raise ChangeWaits(held)

    def _add(self, name: str, options: dict[str, Any]) -> Change | None:
        roles, user = parse_choices(Role.values, options["role"], "role"), find_user(name)
        password = sys.stdin.readline().rstrip("\r\n") if options["password_stdin"] else None
        if user and password is not None and not user.check_password(password):
            raise CommandError(f"{name} already has an account with another password. Leave out --password-stdin.")
        password_hash = "" if user or password is None else _hashed(name, password)
        name, needs_link = (user.username, not user.has_usable_password()) if user else (name, password is None)
        steps = [ADD_MEMBER.step(user=name, roles=roles, password_hash=password_hash), *_groups(name, options)]
        if options["email"] or options["alias"]:
            steps.append(SET_NAMES.step(user=name, email=options["email"] or "", aliases=options["alias"]))
        link, path = new_link(Link.Purpose.RESET, name)
        with transaction.atomic():
            project = self.project(options["project"])
            held = submit(project, steps + [link] * needs_link, by=COMMAND_LINE)
        if not held:
            self.stdout.write(f"Added {name} to {project.slug} as {', '.join(roles)}.")
        if needs_link:
            self._print_link(name, path, held)
        return held

    def _edit(self, name: str, options: dict[str, Any]) -> Change | None:
        [project] = self.projects(options["project"])
        member = _member(project, name)
        steps = [*_groups(str(member), options), *_names(member, options)]
        if options["role"] is not None:
            steps.append(SET_ROLES.step(user=str(member), roles=parse_choices(Role.values, options["role"], "role")))
        if not steps:
            raise CommandError("Say what to change, with --email, --alias, --remove-alias, --role or --group.")
        if not (held := submit(project, steps, by=COMMAND_LINE)):
            member = _member(project, name)
            self.stdout.write(f"{member} is {', '.join(member.roles)}, and known as {', '.join(names_of(member))}.")
        return held

    def _reset(self, name: str, options: dict[str, Any]) -> Change | None:
        [project] = self.projects(options["project"])
        name = str(find_member(project, name))
        link, path = new_link(Link.Purpose.RESET, name)
        steps = [REMOVE_SECOND_FACTOR.step(user=name)] * options["second_factor"] + [link]
        self._print_link(name, path, held := submit(project, steps, by=COMMAND_LINE))
        return held

    def _print_link(self, username: str, path: str, held: Change | None) -> None:
        works = "works once, after the change is approved" if held else "works once"
        self.stdout.write(f"{username} can choose a password with this link, which {works}:\n{public_address()}{path}")


def _member(project: Project, name: str) -> Membership:
    """Find a member, even one who was deactivated, so that their names can be freed for someone else."""
    if member := find_membership(project, name):
        return member
    raise CommandError(f"{name} is not in {project.slug}.")


@transaction.atomic
def _hashed(name: str, password: str) -> str:
    """Check a password as a new account's, and hash it. The account may have to wait for a second admin."""
    hashed = create_user(name, password).password
    transaction.set_rollback(True)
    return hashed


def _groups(name: str, options: dict[str, Any]) -> list[Step]:
    if options["group"] is None:
        return []
    return [SET_GROUPS.step(user=name, groups=options["group"].replace(",", " ").split())]


def _names(member: Membership, options: dict[str, Any]) -> list[Step]:
    """Return the step that changes their email and aliases, if any.

    An alias goes only when it is named, since losing one by accident would let them approve their own requests.
    """
    if options["email"] is None and not options["alias"] and not options["remove_alias"]:
        return []
    aliases = {fold_name(each): each for each in aliases_of(member)}
    for removed in options["remove_alias"]:
        if aliases.pop(fold_name(removed), None) is None:
            raise CommandError(f"{member} has no alias {removed!r}.")
    email = member.email if options["email"] is None else options["email"]
    return [SET_NAMES.step(user=str(member), email=email, aliases=[*aliases.values(), *options["alias"]])]
