"""Small Responses API records."""

from tests.support.captures import T0, usage


def response(name, *output, previous=None, start=T0, seconds=2, counts=(100, 0, 10), **fields):
    times = {"created_at": start, "completed_at": start + seconds}
    usual = {"model": "gpt-6-astra", "status": "completed", "service_tier": "default", "usage": usage(*counts)}
    link = {"previous_response_id": previous and f"resp_{previous}"}
    return {"id": f"resp_{name}", "object": "response", "output": list(output), **times, **usual, **link, **fields}


def request(name, **body):
    return {"type": "watchbill.request", "event_id": f"request {name}", "response_id": f"resp_{name}", "request": body}


def said(text):
    return {
        "type": "message",
        "id": f"msg_{text}",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": text}],
    }


def call(id, name="pay"):
    return {
        "type": "function_call",
        "id": f"fc_{id}",
        "call_id": id,
        "name": name,
        "arguments": '{"amount": 10}',
        "status": "completed",
    }


def output(id, text="Done"):
    return {"type": "function_call_output", "call_id": id, "output": text}


def shell(id, command, container=None):
    environment = container and {"type": "container_reference", "container_id": container}
    return {
        "type": "shell_call",
        "id": f"sh_{id}",
        "call_id": id,
        "action": {"commands": [command]},
        "environment": environment,
    }


def shell_output(id, stdout, exit_code=0):
    ran = {"stdout": stdout, "stderr": "", "outcome": {"type": "exit", "exit_code": exit_code}}
    return {"type": "shell_call_output", "id": f"sho_{id}", "call_id": id, "output": [ran]}
