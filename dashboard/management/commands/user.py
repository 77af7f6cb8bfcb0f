import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import transaction

from dashboard.management.base import WatchbillCommand, add_project_option
from sessions.access.links import issue_link
from sessions.access.models import Link, Project, Role
from sessions.access.people import (
    add_member,
    choose_from,
    create_user,
    find_member,
    find_user,
    remove_second_factor,
    set_groups,
)
from sessions.log.segments import COMMAND_LINE


class Command(WatchbillCommand):
    help = "Add an account to a project, or make a link to reset its password."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="add an account, or add an existing one to another project")
        add.add_argument("--role", required=True, help=f"comma-separated: {', '.join(Role.values)}")
        add.add_argument("--group", default="", help="comma-separated reviewer groups, created if new")
        add.add_argument("--password-stdin", action="store_true", help="otherwise a link to set one is printed")
        reset = actions.add_parser("reset", help="print a one-time link to choose a new password")
        reset.add_argument("--second-factor", action="store_true", help="also remove their authenticator app")
        for action in (add, reset):
            action.add_argument("name")
            add_project_option(action)

    def handle(self, *, action: str, name: str, **options: Any) -> None:
        if action == "reset":
            [project] = self.projects(options["project"])
            member = find_member(project, name)
            if options["second_factor"]:
                remove_second_factor(member.user, by=COMMAND_LINE)
            self._print_link(project, member.user.username)
            return
        roles, user = choose_from(Role.values, options["role"], "role"), find_user(name)
        password = sys.stdin.readline().rstrip("\r\n") if options["password_stdin"] else None
        if user and password is not None and not user.check_password(password):
            raise CommandError(f"{name} already has an account with another password. Leave out --password-stdin.")
        with transaction.atomic():
            user = user or create_user(name, password)
            project = self.project(options["project"])
            member = add_member(project, user, roles, by=COMMAND_LINE)
            set_groups(member, options["group"].replace(",", " ").split(), by=COMMAND_LINE)
        self.stdout.write(f"Added {name} to {project.slug} as {', '.join(roles)}.")
        if not member.user.has_usable_password():
            self._print_link(project, user.username)

    def _print_link(self, project: Project, username: str) -> None:
        path = issue_link(project, Link.Purpose.RESET, username=username)
        url = settings.WATCHBILL_URL or settings.WATCHBILL_SERVED_AT
        self.stdout.write(f"{username} can choose a password with this link, which works once:\n{url}{path}")
