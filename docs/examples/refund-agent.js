// An agent on the Agents SDK, streamed. It reads OPENAI_BASE_URL and OPENAI_API_KEY.
import { Agent, run, setTracingDisabled, tool } from "@openai/agents";
import { z } from "zod";

setTracingDisabled(true); // Or the SDK sends its traces, and the gateway's key, straight to OpenAI.

const refund = tool({
  name: "refund",
  description: "Pay a customer back.",
  parameters: z.object({ amount: z.number() }),
  execute: ({ amount }) => {
    console.log("Refunded", amount);
    return "Paid";
  },
});

const result = await run(new Agent({ name: "Clerk", model: "gpt-6-sol", tools: [refund] }), process.argv[2], { stream: true });
for await (const _ of result);
console.log(result.finalOutput);
