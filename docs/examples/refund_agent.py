"""An agent on the Agents SDK, streamed. It reads OPENAI_BASE_URL and OPENAI_API_KEY."""

import asyncio
import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled

set_tracing_disabled(True)  # Or the SDK sends its traces, and the gateway's key, straight to OpenAI.


@function_tool
def refund(amount: int) -> str:
    print("Refunded", amount)
    return "Paid"


async def main() -> None:
    run = Runner.run_streamed(Agent("Clerk", model="gpt-6-sol", tools=[refund]), sys.argv[1])
    async for _ in run.stream_events():
        pass
    print(run.final_output)


asyncio.run(main())
