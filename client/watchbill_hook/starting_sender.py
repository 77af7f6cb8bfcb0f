"""What a hook does about sending: name the rollout, and see that a sender is running. It never waits for one."""

import sys
from pathlib import Path

from watchbill_hook.backlog import Backlog
from watchbill_hook.server import Json, Server

MODULE_COMMAND = (sys.executable, "-P", "-m", "watchbill_hook")
"""With -P, no file in the folder where Codex works can stand in for a module."""


def wake_sender(event: Json, *, take_warnings: bool) -> list[str]:
    """Return what the user should be told. No failure here may block Codex."""
    try:
        backlog = Backlog(Server())
        paths = [path for name in ("transcript_path", "agent_transcript_path") if (path := event.get(name))]
        if not paths:
            return ["This session is not sent, as Codex keeps no rollout of it."]
        for path in paths:
            backlog.add(Path(path).absolute())
        with backlog.lock("following") as is_needed:
            pass
        if is_needed:
            _start_sender()
        return backlog.take_warnings() if take_warnings else []
    except Exception as error:
        return [f"This session is not being sent, as {error}."]


def _start_sender() -> None:
    from subprocess import DEVNULL, Popen

    command = [*MODULE_COMMAND, "codex", "--follow"]
    Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, cwd="/", start_new_session=True)
