"""The lines for Codex's `config.toml`."""

import json
import shlex
import sys
from pathlib import Path

from watchbill_hook.calls import HELD_TOOLS
from watchbill_hook.starting_sender import MODULE_COMMAND

MARGIN = 30
"""Seconds by which Codex's time-out is longer than the hook's wait."""
_OR_BLOCK = """sh -c 'echo "watchbill-hook did not allow this call." >&2; exit 2'"""
"""Codex runs the call if its hook is missing or killed, or exits with 2 and gives no reason."""
_SENDING_EVENTS = {
    "UserPromptSubmit": 10,
    "PostToolUse": 10,
    "SubagentStart": 10,
    "SubagentStop": 10,
    "Stop": 10,
    "Interrupt": 3,  # Codex allows these two no longer.
    "SessionEnd": 3,
}


def configuration(wait: int) -> str:
    script = Path(sys.argv[0]).absolute()
    hook = shlex.join([*([str(script)] if script.name == "watchbill-hook" else MODULE_COMMAND), "codex"])
    return "\n".join(
        [
            "# Watchbill. Start Codex with WATCHBILL_URL and WATCHBILL_KEY set, and trust these hooks in /hooks.",
            "# Keep the first timeout longer than --wait, because Codex runs a call whose hook it has timed out.",
            _table("PreToolUse", f"{hook} --wait {wait} || {_OR_BLOCK}", wait + MARGIN, HELD_TOOLS),
            *(_table(event, hook, timeout) for event, timeout in _SENDING_EVENTS.items()),
        ]
    )


def _table(event: str, command: str, timeout: int, matcher: str = "") -> str:
    lines = [f"[[hooks.{event}]]", *[f'matcher = "{matcher}"'] * bool(matcher), f"[[hooks.{event}.hooks]]"]
    lines += ['type = "command"', f"command = {json.dumps(command, ensure_ascii=False)}", f"timeout = {timeout}"]
    return "\n".join(lines) + "\n"
