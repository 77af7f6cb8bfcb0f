"""The `watchbill-hook` command. Codex runs a call after any failure of its hook but exit status 2 with a reason."""

import argparse
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from watchbill_hook.asking import CallRefused, permission_for
from watchbill_hook.backlog import Backlog
from watchbill_hook.calls import call_in, text_in
from watchbill_hook.server import Json, Problem, Server
from watchbill_hook.starting_sender import wake_sender

BLOCK = 2
WAIT_UNCONFIGURED = 540
"""Under the ten minutes that Codex gives a hook with no `timeout`."""
WAIT_CONFIGURED = 3600
MAX_WAIT = 7 * 86_400
GRACE = 2
"""Seconds past the wait in which Watchbill can still say that the request has expired."""
_SHOWING_WARNINGS = ("UserPromptSubmit", "Stop")


def main() -> int:
    options = _parser().parse_args()
    if options.print_config:
        from watchbill_hook.configuration import configuration

        print(configuration(options.wait or WAIT_CONFIGURED), end="")
        return 0
    if options.flush or options.follow:
        return _send(follow=options.follow)
    if sys.stdin and sys.stdin.isatty():
        _parser().error("Codex runs this command. Add --print-config for the lines that tell it to.")
    try:
        _handle_event(options.wait or WAIT_UNCONFIGURED)
    except CallRefused as refusal:
        _block(str(refusal))
    except Problem as problem:
        _block(f"This call was not run, as {problem}.")
    except BaseException as error:
        _block(f"This call was not run, as watchbill-hook failed ({type(error).__name__}: {error}).")
    os._exit(0)  # Taking the interpreter apart would add a tenth to the time of every call.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="watchbill-hook",
        description="Hold Codex's calls for approval, and send its sessions to Watchbill.",
        epilog="It reads WATCHBILL_URL, and WATCHBILL_KEY, which needs the scopes ingest and ask.",
    )
    parser.add_argument("runtime", choices=["codex"])
    parser.add_argument("--wait", type=_seconds, metavar="SECONDS", help="how long a call may wait for a decision")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--print-config", action="store_true", help="print the lines for Codex's config.toml")
    instead.add_argument("--flush", action="store_true", help="send what has not been sent, and fail if it cannot be")
    instead.add_argument("--follow", action="store_true", help=argparse.SUPPRESS)
    return parser


def _seconds(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_WAIT):
        raise argparse.ArgumentTypeError(f"give a whole number of seconds, from 1 to {MAX_WAIT}")
    return int(text)


def _send(*, follow: bool) -> int:
    from watchbill_hook import sending

    try:
        backlog = Backlog(server := Server())
        if follow:
            sending.follow(backlog, server)
            return 0
        warnings = sending.flush(backlog, server)
    except (Problem, OSError) as problem:
        warnings = [f"Not everything was sent, as {problem}."]
    sys.stderr.writelines(f"{warning}\n" for warning in warnings)
    return 1 if warnings else 0


def _handle_event(wait: int) -> None:
    _give_up_after(wait)
    event = json.load(sys.stdin.buffer)
    name = text_in(event, "hook_event_name")
    warnings = wake_sender(event, take_warnings=name in _SHOWING_WARNINGS)
    if name != "PreToolUse":
        if warnings and name in _SHOWING_WARNINGS:
            print(json.dumps({"systemMessage": " ".join(["Watchbill:", *warnings[:5]])}), flush=True)
    elif (call := call_in(event)) and (edited := permission_for(call, event, Server(), wait)) is not None:
        _run_instead(edited)


def _run_instead(edited: Json) -> None:
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": edited}
    told = f"A reviewer edited this call. It runs with this input instead: {json.dumps(edited)}"
    # Codex runs the original if it cannot parse this, so what it cannot parse must raise here.
    output = json.dumps(
        {"hookSpecificOutput": decision | {"additionalContext": told}}, ensure_ascii=False, allow_nan=False
    )
    sys.stdout.buffer.write(output.encode())
    sys.stdout.buffer.flush()


def _give_up_after(wait: int) -> None:
    """Block the call when the wait ends. It takes a thread, since nothing interrupts a look-up of a name."""
    timer = threading.Timer(wait + GRACE, _block, [f"This call was not run, as it was not released within {wait} s."])
    timer.daemon = True
    timer.start()
    signal.signal(signal.SIGTERM, lambda *_: _block("This call was not run, as watchbill-hook was stopped."))


def _block(reason: str) -> NoReturn:
    with suppress(OSError):
        os.write(2, f"{reason}\n".encode(errors="replace"))
    os._exit(BLOCK)
