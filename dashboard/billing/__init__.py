"""What OpenAI billed, beside what Watchbill estimated."""
