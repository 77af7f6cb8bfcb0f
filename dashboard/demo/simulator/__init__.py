"""A simulation of OpenAI's services, for the demo, tests and benchmarks."""
