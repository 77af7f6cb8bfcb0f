"""Try again, for a bounded time."""

import time
from collections.abc import Awaitable, Callable

from watchbill_client._runtime import Runtime, Value

FIRST_PAUSE = 0.1
MAX_PAUSE = 5


def pause_after(failures: int) -> float:
    return float(min(FIRST_PAUSE * 2 ** min(failures, 10), MAX_PAUSE))


async def retrying(
    runtime: Runtime,
    patience: float,
    attempt: Callable[[], Awaitable[Value]],
    least_pause: Callable[[Exception], float | None],
) -> Value:
    """Repeat an attempt until it works or time runs out.

    `least_pause` gives None for an error that will not pass. Patience counts from the first failure.
    """
    failures, deadline = 0, None
    while True:
        try:
            return await attempt()
        except Exception as error:
            deadline = deadline or time.monotonic() + patience
            pause, left = least_pause(error), deadline - time.monotonic()
            if pause is None or left <= pause:
                raise
        await runtime.sleep(min(max(pause, pause_after(failures)), left))
        failures += 1
