"""Which calls are allowed, denied or sent to review."""
