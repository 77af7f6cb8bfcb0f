"""The connection to OpenAI: its settings, its health, its webhook, and actions on a followed session."""
