"""The Import page, and the API routes that accept events, checks and charges."""
