"""The input items that tell the model what came of a call."""

from watchbill_client import _computer, _exact, _shell
from watchbill_client._calls import Outcome
from watchbill_client._records import Json, mapping


def outputs_for(call: Json, outcome: Outcome) -> list[Json]:
    if call["type"] == "computer_call":
        return _computer.output_items(call, outcome)
    output = (outcome.output if outcome.success else outcome.error) or ""
    item = {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": output}
    if call.get("caller"):
        item["caller"] = call["caller"]
    match call["type"]:
        case "function_call" if call.get("namespace"):
            item |= {"name": call["name"], "namespace": call["namespace"]}
        case "shell_call":
            limit = mapping(call.get("action")).get("max_output_length")
            item |= {"output": _shell.entries(outcome), "max_output_length": limit}
        case "local_shell_call":
            # The `openai` package names the call in `id`, and the Agents SDK in `call_id`.
            item |= {"id": call["call_id"], "output": _exact.dumps(_shell.entries(outcome)[0])}
        case "apply_patch_call":
            text = output if isinstance(output, str) else _exact.dumps(output)
            item |= {"status": "completed" if outcome.success else "failed", "output": text}
    return [item]
