"""A local shell call: as Watchbill is asked about it, as the application runs it, and as the model is answered."""

import subprocess
from collections.abc import Mapping
from typing import Any

from watchbill_client._calls import Outcome
from watchbill_client._handlers import Handler
from watchbill_client._records import Json, mapping
from watchbill_client._runtime import Runtime

TOOL = "shell"
NOT_RUN = 126
"""A shell's own code for a command that it may not execute."""


def arguments_of(call: Json) -> Json:
    return {"command": "\n".join(mapping(call.get("action")).get("commands") or []), "cwd": None}


def executing(executor: Handler, call: Json, runtime: Runtime) -> Handler:
    """A tool function whose output is the entries of a `shell_call_output`, so that a stored one can be sent again."""

    async def run(arguments: Json) -> list[Json]:
        timeout_ms = mapping(call.get("action")).get("timeout_ms")
        try:
            result = await runtime.resolve(executor(arguments | {"timeout_ms": timeout_ms}))
        except subprocess.TimeoutExpired as error:
            return [_entry(error.stdout, error.stderr, {"type": "timeout"})]
        if isinstance(result, subprocess.CompletedProcess):
            result = {"stdout": result.stdout, "stderr": result.stderr, "exit_code": result.returncode}
        elif not isinstance(result, Mapping):
            result = {"stdout": result}
        return [_entry(result.get("stdout"), result.get("stderr"), _exit(result.get("exit_code") or 0))]

    return lambda arguments: runtime.adapt(run(arguments))


def output_item(call: Json, outcome: Outcome) -> Json:
    if not outcome.success:
        entries = [_entry("", outcome.error, _exit(NOT_RUN))]
    else:
        entries = outcome.output if isinstance(outcome.output, list) else [_entry(outcome.output, "", _exit(0))]
    limit = mapping(call.get("action")).get("max_output_length")
    return {"type": "shell_call_output", "call_id": call["call_id"], "output": entries, "max_output_length": limit}


def _entry(stdout: Any, stderr: Any, outcome: Json) -> Json:
    return {"stdout": _text(stdout), "stderr": _text(stderr), "outcome": outcome}


def _exit(code: int) -> Json:
    return {"type": "exit", "exit_code": code}


def _text(output: Any) -> str:
    return output.decode(errors="replace") if isinstance(output, bytes) else str(output or "")
