"""A local shell call: as the application runs it, and as the model is answered."""

import shlex
import subprocess
from collections.abc import Mapping
from typing import Any

from watchbill_client._calls import Outcome
from watchbill_client._handlers import Handler
from watchbill_client._items import arguments_of
from watchbill_client._log import log
from watchbill_client._records import Json, mapping
from watchbill_client._runtime import Runtime

NOT_RUN = 126
"""A shell's own code for a command that it may not execute."""


def as_handler(executor: Handler, call: Json, runtime: Runtime) -> Handler:
    """Make a tool function that returns a `shell_call_output`'s entries, so that stored ones can be sent again."""

    async def run(arguments: Json) -> list[Json]:
        action = mapping(call.get("action"))
        if call["type"] == "local_shell_call" and arguments.get("command") == arguments_of(call)["command"]:
            # Unquoted, a shell would split the words anew and act on the signs in them.
            arguments = arguments | {"command": shlex.join(action.get("command") or [])}
        if action.get("env") or action.get("user"):
            log.warning("The call %s runs without its `env` and `user`, which were not reviewed.", call["call_id"])
        try:
            result = await runtime.resolve(executor(arguments | {"timeout_ms": action.get("timeout_ms")}))
        except subprocess.TimeoutExpired as error:
            return [_entry(error.stdout, error.stderr, {"type": "timeout"})]
        if isinstance(result, subprocess.CompletedProcess):
            result = {"stdout": result.stdout, "stderr": result.stderr, "exit_code": result.returncode}
        elif not isinstance(result, Mapping):
            result = {"stdout": result}
        return [_entry(result.get("stdout"), result.get("stderr"), _exit(result.get("exit_code") or 0))]

    return lambda arguments: runtime.adapt(run(arguments))


def entries(outcome: Outcome) -> list[Json]:
    if not outcome.success:
        return [_entry("", outcome.error, _exit(NOT_RUN))]
    output = outcome.output
    return output if output and isinstance(output, list) else [_entry(output, "", _exit(0))]


def _entry(stdout: Any, stderr: Any, outcome: Json) -> Json:
    return {"stdout": _text(stdout), "stderr": _text(stderr), "outcome": outcome}


def _exit(code: int) -> Json:
    return {"type": "exit", "exit_code": code}


def _text(output: Any) -> str:
    return output.decode(errors="replace") if isinstance(output, bytes) else str(output or "")
