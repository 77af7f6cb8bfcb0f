"""The session list and the session page, and the API routes that read sessions."""
