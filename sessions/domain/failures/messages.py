"""Find, in all that a failed call gave back, the line that says what went wrong."""

import posixpath
import re
from typing import Any

from sessions.domain import exact_json
from sessions.domain.failures.patterns import MAX_MESSAGE_LENGTH
from sessions.domain.lenient import label
from sessions.domain.steps import Step
from sessions.domain.terminal_codes import without_terminal_codes

READ_AT_EACH_END = 50_000
"""Characters. Programs say what went wrong when they start or when they stop."""
SHORT_OUTPUT_LINES = 2
_FIELDS = ("error", "errors", "message", "detail", "content", "text", "stderr", "reason", "code")
_TRACEBACK = "Traceback (most recent call last)"
_EXCEPTION = re.compile(r"(?:E +|Uncaught )?((?:\w+\.)*\w*(?:Error|Exception)(?: \[\w+\])?(?:: .*|$))")
_SIGNS = (  # The surest first.
    re.compile(r"\b(?:error|fatal|panic)(?:\[\w+\]| TS\d+)?:|\bpanicked at\b|\bERR!", re.IGNORECASE),
    re.compile(
        r"\b(?:not found|no such|denied|refused|timed out|cannot|can't|could not|couldn't|unable to|invalid|killed"
        r"|segmentation fault)\b",
        re.IGNORECASE,
    ),
    re.compile(r"(?<!\b0 )\b(?:errors?|fail(?:ed|ures?)?)\b", re.IGNORECASE),
)


def message_of(step: Step, command: str = "") -> str:
    """`step` holds the call's result. `command` is the line that was run, if it was one."""
    if stated := _lines(step, "Error"):
        is_trace = any(_TRACEBACK in line for line in stated) or stated[0].endswith(":")
        return (_telling_line(stated) if is_trace else "") or stated[0]
    errors, output = _lines(step, "Errors"), _lines(step, "Output")
    if line := _telling_line(errors) or (errors[-1] if errors else _telling_line(output)):
        return line
    if output and (len(output) <= SHORT_OUTPUT_LINES or not command):
        return output[0]
    # Ordinary output, as from `diff`, would make a new group each time.
    return f"{_program(command) or 'The call'} {step.problem or 'failed'}"


def reported_message(failure: Any) -> str:
    """From what an application reported of an approved call."""
    return label(_words(failure), MAX_MESSAGE_LENGTH) or "The call was reported as failed"


def _telling_line(lines: list[str]) -> str:
    if exception := next(filter(None, map(_EXCEPTION.match, reversed(lines))), None):
        return exception[1]
    if any(_TRACEBACK in line for line in lines):
        return lines[-1]
    return next((line for sign in _SIGNS for line in lines if sign.search(line)), "")


def _lines(step: Step, heading: str) -> list[str]:
    said = "\n".join(_words(block.value) for block in step.blocks if block.heading == heading)
    if len(said) > 2 * READ_AT_EACH_END:
        said = f"{said[:READ_AT_EACH_END]}\n{said[-READ_AT_EACH_END:]}"
    lines = (line.strip()[:MAX_MESSAGE_LENGTH] for line in without_terminal_codes(said).splitlines())
    return [line for line in lines if any(map(str.isalnum, line))]


def _words(value: Any) -> str:
    """Tools wrap their message in JSON of many shapes."""
    if isinstance(value, list):
        return "\n".join(map(_words, value))
    if isinstance(value, dict):
        inner = (_words(value[name]) for name in _FIELDS if isinstance(value.get(name), str | dict | list))
        return next(filter(None, inner), exact_json.dumps(value) if value else "")
    return "" if isinstance(value, bool) else "".join(exact_json.leaves(value))


def _program(command: str) -> str:
    """The last of a list or a pipeline, since its exit code is the line's."""
    last = re.split(r"&&|\|\|?|;", command)[-1]
    return posixpath.basename(next((word for word in last.split() if "=" not in word), ""))
