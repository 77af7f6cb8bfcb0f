"""A computer call: as the application runs it, and as the model is answered."""

import base64

from watchbill_client._calls import Outcome
from watchbill_client._handlers import Handler
from watchbill_client._records import Json
from watchbill_client._runtime import Runtime

_PNG = "data:image/png;base64,"
_BLANK = _PNG + "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
_ACKNOWLEDGED = "acknowledged_safety_checks"


def warnings_in(call: Json) -> str | None:
    checks = call.get("pending_safety_checks") or []
    said = (each.get("message") or each.get("code") or each["id"] for each in checks)
    return "OpenAI's safety checks: " + " ".join(said) if checks else None


def as_handler(executor: Handler, call: Json, runtime: Runtime) -> Handler:
    """Make a tool function whose output is one screenshot, so that a stored one can be sent again."""

    async def run(arguments: Json) -> list[Json]:
        checks = call.get("pending_safety_checks") or []
        shot = await runtime.resolve(executor(arguments | {"pending_safety_checks": checks}))
        if isinstance(shot, bytes):
            shot = _PNG + base64.b64encode(shot).decode()
        return [shot if isinstance(shot, dict) else {"image_url": shot} if isinstance(shot, str) else {}]

    return lambda arguments: runtime.adapt(run(arguments))


def output_items(call: Json, outcome: Outcome) -> list[Json]:
    item, screenshot = {"type": "computer_call_output", "call_id": call["call_id"]}, {"type": "computer_screenshot"}
    shot = outcome.output[0] if outcome.output and isinstance(outcome.output, list) else {}
    if image := {name: shot[name] for name in ("image_url", "file_id") if shot.get(name)}:
        return [item | {"output": screenshot | image} | {name: shot[name] for name in [_ACKNOWLEDGED] if name in shot}]
    # The output must be an image and has no place for words, so a message follows it.
    why = outcome.error or "Its actions ran, but gave no screenshot."
    words = f"The screenshot for the computer call {call['call_id']} is a blank placeholder. {why}"
    return [
        item | {"output": screenshot | {"image_url": _BLANK}, "status": "incomplete"},
        {"type": "message", "role": "developer", "content": words},
    ]
