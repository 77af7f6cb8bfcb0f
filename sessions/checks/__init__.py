"""Whether a task worked."""
