"""A stand-in for OpenAI's Agents API, for the demo and the tests. No model is involved: agents follow scripts."""
