// A streamed tool loop on Chat Completions. It reads OPENAI_BASE_URL and OPENAI_API_KEY.
import OpenAI from "openai";

function refund({ amount }) {
  console.log("Refunded", amount);
  return "Paid";
}

const parameters = { type: "object", properties: { amount: { type: "number" } } };
const run = new OpenAI().chat.completions.runTools({
  model: "gpt-6-sol",
  stream: true,
  messages: [{ role: "user", content: process.argv[2] }],
  tools: [{ type: "function", function: { function: refund, parse: JSON.parse, parameters } }],
});
console.log(await run.finalContent());
