"""The one way in: read, redact, drop duplicates, append."""
