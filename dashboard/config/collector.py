"""Keep Python's cycle collector away from what it can never free."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_objects() -> Iterator[None]:
    """For imports. What they make is not searched for cycles as it grows, afterwards, or when the process ends."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        # Parsed records are many small objects with no cycles. By default the collector runs after every 700 new ones.
        gc.set_threshold(20_000)
        gc.enable()
