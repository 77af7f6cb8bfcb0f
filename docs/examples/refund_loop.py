"""A tool loop on the Responses API. It reads OPENAI_BASE_URL and OPENAI_API_KEY, and knows nothing of Watchbill."""

import json
import sys

from openai import OpenAI

REFUND = {
    "type": "function",
    "name": "refund",
    "parameters": {"type": "object", "properties": {"amount": {"type": "number"}}},
}

client, given, link = OpenAI(), sys.argv[1], {}
while given:
    response = client.responses.create(model="gpt-6-sol", tools=[REFUND], input=given, **link)
    given, link = [], {"previous_response_id": response.id}
    for call in (item for item in response.output if item.type == "function_call"):
        print("Refunded", json.loads(call.arguments)["amount"])
        given.append({"type": "function_call_output", "call_id": call.call_id, "output": "Paid"})
print(response.output_text)
