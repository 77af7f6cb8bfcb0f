"""The options and the output of `watchbill config`, and its remote half, which runs before Django is set up."""

import os
import sys
from argparse import ArgumentParser, Namespace
from io import TextIOWrapper
from pathlib import Path

from dashboard.as_code.document import MAX_BYTES, decode, read_sections, variables_in
from dashboard.as_code.outcome import Outcome, Result
from dashboard.as_code.remote import Server
from sessions.changes.command_line import WAITING_EXIT_CODE, WAITING_MESSAGE
from sessions.infrastructure.errors import Refused

DESCRIPTION = "Keep a project's policy, groups, budgets, prices and alert routes in one YAML file."
_ACTIONS = {
    "export": "print the file",
    "check": "print what applying a file would change",
    "apply": f"make the project match a file, and exit with {WAITING_EXIT_CODE} if that waits for a second admin",
}
_ENDINGS = {
    Result.UNCHANGED: "The project matches the file. There is nothing to change.",
    Result.WOULD_APPLY: "Nothing was changed. `watchbill config apply` would make these changes.",
    Result.WOULD_WAIT: "Nothing was changed. These changes would wait for a second admin.",
    Result.APPLIED: "These changes were applied.",
    Result.WAITING: WAITING_MESSAGE,
}


def add_options(parser: ArgumentParser, *, remote: bool = False) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    for action, does in _ACTIONS.items():
        each = actions.add_parser(action, help=does, description=does)
        if action != "export":
            each.add_argument("file", metavar="FILE", help="YAML, or - for standard input")
        where = each.add_mutually_exclusive_group()
        where.add_argument("--project", metavar="SLUG", help="in the local store (default: default)")
        if remote:
            where.add_argument("--server", metavar="URL", help="use its API, with the key in WATCHBILL_KEY")


def read_file(name: str) -> tuple[str, dict[str, str]]:
    """Return a file's text, and this machine's values of the variables that it names."""
    with sys.stdin.buffer if name == "-" else Path(name).open("rb") as opened:
        source = decode(opened.read(MAX_BYTES + 1))
    return source, {each: os.environ[each] for each in variables_in(read_sections(source)) if each in os.environ}


def write(text: str) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # An export must load again, whatever the locale.
    sys.stdout.write(text)


def report(outcome: Outcome) -> None:
    """Print an outcome, and exit if its change waits."""
    for warning in outcome.warnings:
        print(f"Warning. {warning}", file=sys.stderr)
    ending = _ENDINGS[outcome.status].format(**vars(outcome))
    write(outcome.difference + "\n" * bool(outcome.difference) + "\n".join([*outcome.effects, ending, ""]))
    if outcome.status == Result.WAITING:
        sys.exit(WAITING_EXIT_CODE)


def run_if_remote(arguments: list[str]) -> None:
    """Run the command against a server, if one is named.

    It then exits, as it does if the arguments are wrong. Neither may leave a store behind.
    """
    add_options(parser := ArgumentParser("watchbill config", description=DESCRIPTION), remote=True)
    if (options := parser.parse_args(arguments)).server is None:
        return
    try:
        _run(Server(options.server, os.environ.get("WATCHBILL_KEY", "")), options)
    except Refused as refusal:
        sys.exit(str(refusal))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
    sys.exit(0)


def _run(server: Server, options: Namespace) -> None:
    if options.action == "export":
        write(server.export())
    else:
        report(server.apply(*read_file(options.file), check=options.action == "check"))
