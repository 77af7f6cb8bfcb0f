// Records javascript.jsonl: what `@openai/agents` exports, for runs against a scripted model that is in this process.
// npm install @openai/agents zod && node record.mjs > javascript.jsonl
import * as sdk from "@openai/agents";
import OpenAI from "openai";
import { z } from "zod";

let script = [];
let count = 0;

function answer(url, request) {
  const step = script.shift();
  const id = `${(count += 1)}`.padStart(4, "0") + "Jq7vXk2mPz9RtLw4YbHn";
  if (step.status) return Response.json({ error: { message: "The model is overloaded." } }, { status: step.status });
  const events = (all) =>
    new Response(all.map((each) => `data: ${JSON.stringify(each)}\n\n`).join(""), {
      headers: { "content-type": "text/event-stream" },
    });
  const args = JSON.stringify(step.args ?? {});
  if (url.endsWith("/chat/completions")) {
    const call = { index: 0, id: `call_${id}`, type: "function", function: { name: step.call, arguments: args } };
    const message = step.call ? { role: "assistant", tool_calls: [call] } : { role: "assistant", content: step.say };
    const usage = { prompt_tokens: 2000, completion_tokens: 200, prompt_tokens_details: { cached_tokens: 1000 } };
    const reply = { id: `chatcmpl-${id}`, created: 1796000000, model: "gpt-5.4-2026-03-05", usage };
    const choice = { index: 0, finish_reason: step.cut ? "length" : step.call ? "tool_calls" : "stop" };
    if (request.stream) return events([{ ...reply, object: "chat.completion.chunk", choices: [{ ...choice, delta: message }] }]);
    return Response.json({ ...reply, object: "chat.completion", choices: [{ ...choice, message }] });
  }
  const item = step.call
    ? { type: "function_call", id: `fc_${id}`, call_id: `call_${id}`, name: step.call, arguments: args }
    : { type: "message", id: `msg_${id}`, role: "assistant", content: [{ type: "output_text", text: step.say }] };
  const usage = { input_tokens: 2000, output_tokens: 200, total_tokens: 2200, input_tokens_details: { cached_tokens: 1000 } };
  const output = [{ ...item, status: "completed" }];
  return Response.json({ id: `resp_${id}`, object: "response", model: "gpt-5.4", status: "completed", output, usage });
}

const client = new OpenAI({
  apiKey: "unused",
  baseURL: "http://127.0.0.1:9/v1",
  maxRetries: 0,
  fetch: async (url, init) => answer(String(url), JSON.parse(init.body)),
});
const exporter = { export: async (items) => items.forEach((each) => console.log(JSON.stringify(each.toJSON()))) };
sdk.setTraceProcessors([new sdk.BatchTraceProcessor(exporter)]);

const chat = new sdk.OpenAIChatCompletionsModel(client, "gpt-5.4");
const responses = new sdk.OpenAIResponsesModel(client, "gpt-5.4");
const parameters = z.object({ order: z.number() });
const refund = sdk.tool({ name: "issue_refund", description: "", parameters, needsApproval: true, execute: () => "Refunded." });
const find = sdk.tool({
  name: "find_order",
  description: "",
  parameters,
  execute: () => {
    throw new Error("The orders database is read-only.");
  },
});

async function record(groupId, model, steps, { stream = false, approve = true, ...more } = {}) {
  script = steps;
  const billing = new sdk.Agent({ name: "Billing", model, tools: [refund] });
  const expert = new sdk.Agent({ name: "Expert", model }).asTool({ toolName: "ask_expert", toolDescription: "" });
  const agent = new sdk.Agent({ name: "Support", model, tools: [refund, find, expert], handoffs: [billing], ...more });
  const runner = new sdk.Runner({ groupId, workflowName: "Help desk" });
  try {
    let result = await runner.run(agent, "Refund order 1042", { stream, maxTurns: 3 });
    await result.completed;
    if (result.interruptions.length && approve !== null) {
      result.interruptions.forEach((each) => (approve ? result.state.approve(each) : result.state.reject(each)));
      result = await runner.run(agent, result.state);
    }
  } catch (error) {
    console.error(groupId, error.message);
  }
  await sdk.getGlobalTraceProvider().forceFlush();
}

const calling = (call) => ({ call, args: { order: 1042 } });
const said = { say: "Your refund is on its way." };
await record("responses-approved", responses, [calling("issue_refund"), said]);
await record("responses-rejected", responses, [calling("issue_refund"), said], { approve: false });
await record("responses-waiting", responses, [calling("issue_refund")], { approve: null });
await record("responses-error", responses, [{ status: 503 }]);
await record("chat-approved", chat, [calling("issue_refund"), said]);
await record("chat-streamed", chat, [calling("find_order"), said], { stream: true });
await record("chat-cut-short", chat, [{ ...said, cut: true }]);
await record("chat-handoff", chat, [{ call: "transfer_to_Billing" }, said]);
await record("chat-nested", chat, [{ call: "ask_expert", args: { input: "May I?" } }, { say: "Yes." }, said]);
await record("chat-max-turns", chat, Array(4).fill(calling("find_order")));
const guardrail = { name: "No refunds", execute: async () => ({ tripwireTriggered: true, outputInfo: null }) };
await record("chat-guardrail", chat, [said], { outputGuardrails: [guardrail] });
