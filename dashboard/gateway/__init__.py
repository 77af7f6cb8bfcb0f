"""The gateway: an application's requests pass through it to a provider, and are recorded and gated."""
