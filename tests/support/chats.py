"""Small Chat Completions records."""

from tests.support.captures import T0


def counts(read=100, written=10, **more):
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written, **more}


def completion(name, *messages, finish=None, **fields):
    choices = [
        {"index": index, "message": each, "finish_reason": finish or ("tool_calls" if "tool_calls" in each else "stop")}
        for index, each in enumerate(messages)
    ]
    usual = {"object": "chat.completion", "created": T0, "model": "gpt-6-astra", "usage": counts()}
    return {"id": f"chatcmpl-{name}", "choices": choices, **usual, **fields}


def request(name, *messages, **fields):
    about = {"type": "watchbill.request", "event_id": f"request {name}", "response_id": f"chatcmpl-{name}"}
    return about | {"request": {"model": "gpt-6-astra", "messages": list(messages), **fields}}


def chunk(name, delta=None, finish=None, index=0, **fields):
    choices = [] if delta is None else [{"index": index, "delta": delta, "finish_reason": finish}]
    usual = {"object": "chat.completion.chunk", "created": T0, "model": "gpt-6-astra", "usage": None}
    return {"id": f"chatcmpl-{name}", "choices": choices, **usual, **fields}


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def calls(*ids, name="pay"):
    function = {"name": name, "arguments": '{"amount": 10}'}
    made = [{"id": id, "type": "function", "function": function} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(id, text="Done"):
    return {"role": "tool", "tool_call_id": id, "content": text}
