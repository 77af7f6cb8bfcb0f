"""Following an OpenAI project."""
