"""Runs of the real Agents SDK against a scripted model in this process, and what the SDK itself exports of them."""

import asyncio
import json
from contextlib import suppress

import agents
import httpx2
import openai


class Exported(agents.TracingProcessor):
    """As the SDK's batch processor has it: a trace when it starts, and a span when it ends."""

    def __init__(self):
        self.records = []

    def on_trace_start(self, item):
        self.records.append(json.loads(json.dumps(item.export(), default=str)))

    on_span_end = on_trace_start
    on_trace_end = on_span_start = force_flush = shutdown = lambda *_: None


def reply(request, step, id):
    arguments, streamed = json.dumps(step.get("args", {})), json.loads(request.content).get("stream")
    if "status" in step:
        return httpx2.Response(step["status"], json={"error": {"message": "The model is overloaded."}})
    if request.url.path.endswith("/responses"):
        call = {"type": "function_call", "call_id": f"call_{id}", "name": step.get("call"), "arguments": arguments}
        content = [{"type": "output_text", "text": step.get("say"), "annotations": []}]
        item = call if "call" in step else {"type": "message", "role": "assistant", "content": content}
        details = {"input_tokens_details": {"cached_tokens": 1000, "cache_write_tokens": 0}}
        usage = {"input_tokens": 2000, "output_tokens": 200, "total_tokens": 2200, **details}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        output = [item | {"id": f"item_{id}", "status": "completed"}]
        response = {"id": f"resp_{id}", "object": "response", "model": "gpt-5.4", "status": "completed"}
        return httpx2.Response(200, json=response | {"output": output, "usage": usage})
    function = {"name": step.get("call"), "arguments": arguments}
    call = {"index": 0, "id": f"call_{id}", "type": "function", "function": function}
    message = {"role": "assistant"} | ({"tool_calls": [call]} if "call" in step else {"content": step["say"]})
    usage = {"prompt_tokens": 2000, "completion_tokens": 200, "total_tokens": 2200}
    usage["prompt_tokens_details"] = {"cached_tokens": 1000}
    finish_reason = "length" if "cut" in step else "tool_calls" if "call" in step else "stop"
    choice = {"index": 0, "finish_reason": finish_reason, "delta" if streamed else "message": message}
    body = {"id": f"chatcmpl-{id}", "created": 1796000000, "model": "gpt-5.4", "usage": usage, "choices": [choice]}
    if streamed:
        return httpx2.Response(200, text=f"data: {json.dumps(body)}\n\n", headers={"content-type": "text/event-stream"})
    return httpx2.Response(200, json=body | {"object": "chat.completion"})


@agents.function_tool(needs_approval=True)
def issue_refund(order: int) -> str:
    return "Refunded."


@agents.function_tool
def find_order(order: int) -> str:
    raise RuntimeError("The orders database is read-only.")


@agents.output_guardrail(name="No refunds")
def no_refunds(*_):
    return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)


def calling(name):
    return {"call": name, "args": {"order": 1042}}


SAID = {"say": "Your refund is on its way."}
RUNS = {  # The same as in tests/sessions/formats/recordings/record.mjs.
    "responses-approved": [calling("issue_refund"), SAID],
    "responses-rejected": [calling("issue_refund"), SAID],
    "responses-waiting": [calling("issue_refund")],
    "responses-error": [{"status": 503}],
    "chat-approved": [calling("issue_refund"), SAID],
    "chat-streamed": [calling("find_order"), SAID],
    "chat-cut-short": [SAID | {"cut": True}],
    "chat-handoff": [{"call": "transfer_to_billing"}, SAID],
    "chat-nested": [{"call": "ask_expert", "args": {"input": "May I?"}}, {"say": "Yes."}, SAID],
    "chat-max-turns": [calling("find_order")] * 4,
    "chat-guardrail": [SAID],
}


async def run(name):
    steps = enumerate(RUNS[name])

    def answer(request):
        number, step = next(steps)
        return reply(request, step, f"{number:04}Jq7vXk2mPz9RtLw4YbHn")

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    client = openai.AsyncOpenAI(api_key="unused", base_url="http://127.0.0.1:9/v1", max_retries=0, http_client=http)
    model = (agents.OpenAIChatCompletionsModel if "chat" in name else agents.OpenAIResponsesModel)("gpt-5.4", client)
    tools = [issue_refund, find_order, agents.Agent("Expert", model=model).as_tool("ask_expert", "")]
    agent = agents.Agent("Support", model=model, tools=tools, handoffs=[agents.Agent("Billing", model=model)])
    agent.output_guardrails = [no_refunds] * ("guardrail" in name)
    options = {"run_config": agents.RunConfig(group_id=name, workflow_name="Help desk"), "max_turns": 3}
    if "streamed" in name:
        async for _ in agents.Runner.run_streamed(agent, "Refund order 1042", **options).stream_events():
            pass
        return
    result = await agents.Runner.run(agent, "Refund order 1042", **options)
    if result.interruptions and "waiting" not in name:
        state = result.to_state()
        (state.approve if "approved" in name else state.reject)(*result.interruptions)
        await agents.Runner.run(agent, state, **options)


def exported_by(name):
    agents.set_trace_processors([exported := Exported()])
    agents.set_tracing_disabled(False)
    try:
        with suppress(agents.AgentsException, openai.APIError):
            asyncio.run(run(name))
    finally:
        agents.set_trace_processors([])
    return exported.records
