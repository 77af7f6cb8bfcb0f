from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    """How often a follower does things, in seconds."""

    tick: float = 0.25
    lease: float = 10
    discovery: float = 2
    scan: float = 5
    """Between pages of the slow pass that notices an old session waking up."""
    poll: float = 2
    """While subagents run, or while a running session has no stream."""
    check: float = 30
    linger: float = 300
    """An idle session's stream stays open this long, so that its next turn is caught from the start."""
    first_reread: float = 1
    settle: float = 120
    """A token count that has stood this long is taken as final."""
    trace_patience: float = 3600
    usage_patience: float = 86_400
    after_error: float = 10
