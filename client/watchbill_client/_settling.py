"""Wait for several gates at once."""

from collections.abc import Awaitable, Callable, Iterable

from watchbill_client._gate import LONG_POLL, Gate
from watchbill_client._runtime import Runtime


async def as_decided(runtime: Runtime, gates: Iterable[Gate], act: Callable[[Gate], Awaitable[bool]]) -> None:
    """Call `act` for each gate as its wait ends, in the caller and one at a time, until it returns True."""

    async def wait(gate: Gate) -> None:
        await gate.wait()
        runtime.post(gate)

    waiting = list(gates)
    try:
        for gate in waiting:
            runtime.spawn(wait(gate))
        while waiting:
            if (gate := await runtime.receive(LONG_POLL)) is None:
                continue
            if await act(gate):
                waiting.remove(gate)
            else:
                runtime.spawn(wait(gate))
    finally:
        for gate in waiting:
            gate.abandoned = True
        await runtime.shut(None)
