"""Codex's calls as a policy names them, and the way back for a reviewer's edit."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from watchbill_hook.server import Json, Problem

HELD_TOOLS = "^(Bash|apply_patch|mcp__.+)$"
_PATCHED_FILE = re.compile(r"\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)")
_PATCH_COMMAND = re.compile(
    r"""(?:cd +(?P<folder>[\w./-]+|'[^']+'|"[^"$`\\]+") *&& *)?"""
    r"""apply_?patch *<< *(?P<quote>['"]?)(?P<end>\w+)(?P=quote)\n"""
    r"(?P<patch>.*)\n(?P=end)",
    re.DOTALL,
)


class Call(NamedTuple):
    tool: str
    arguments: Any
    editable: bool | list[str]
    cwd: str = ""

    @property
    def is_mcp(self) -> bool:
        return "/" in self.tool

    def input_for(self, edited: Any) -> Json:
        """Return what Codex takes in place of the call's own input."""
        if self.editable and isinstance(edited, dict):
            if self.is_mcp:
                return edited
            text = edited.get("command" if self.tool == "shell" else "diff")
            if isinstance(text, str) and self._with(text).arguments == edited:
                return {"command": text}
        raise Problem("a reviewer's edit cannot be put in its place. An edited patch must name the same files")

    def _with(self, text: str) -> "Call":
        return _command(text, self.cwd) if self.tool == "shell" else _patch(text, self.cwd)


def call_in(event: Json) -> Call | None:
    """Return an event's call, or None for Codex's own bookkeeping, such as its plan or starting a subagent."""
    name = text_in(event, "tool_name")
    if name.startswith("mcp__"):
        server, _, tool = name.removeprefix("mcp__").partition("__")
        return Call(f"{server}/{tool}", event["tool_input"], editable=isinstance(event["tool_input"], dict))
    if name not in ("Bash", "apply_patch"):
        return None
    text, cwd = text_in(event.get("tool_input"), "command"), text_in(event, "cwd")
    return _patch(text, cwd) if name == "apply_patch" else _patch_in_command(text, cwd) or _command(text, cwd)


def text_in(given: Any, name: str) -> str:
    if not (isinstance(given, dict) and isinstance(text := given.get(name), str)):
        raise Problem(f"Codex gave the hook no `{name}`")
    return text


def _command(command: str, cwd: str) -> Call:
    return Call("shell", {"command": command, "cwd": cwd}, ["command"], cwd)


def _patch(patch: str, cwd: str) -> Call:
    """Make a patch's call. Paths are absolute, as in the rollout, so that `..` takes no file past a rule."""
    named = (match[1] for line in patch.split("\n") if (match := _PATCHED_FILE.fullmatch(line.strip())))
    paths = dict.fromkeys(_absolute(path, cwd) for path in named)
    return Call("apply_patch", {"paths": list(paths), "diff": patch}, ["diff"], cwd)


def _patch_in_command(command: str, cwd: str) -> Call | None:
    """Return the patch that a command stands for, if it does.

    Codex applies a command that is only `apply_patch <<EOF` as a patch. One that could do more stays a command.
    """
    if not (match := _PATCH_COMMAND.fullmatch(command.strip())):
        return None
    patch = match["patch"]
    if match["end"] in patch.split("\n") or (not match["quote"] and re.search(r"[$`\\]", patch)):
        return None
    folder = match["folder"] or "."
    return _patch(patch, _absolute(folder[1:-1] if folder[0] in "'\"" else folder, cwd))._replace(editable=False)


def _absolute(path: str, cwd: str) -> str:
    return os.path.normpath(Path(cwd, path))
