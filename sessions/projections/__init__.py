"""Tables that are derived from the log, and the projector that keeps them current."""
