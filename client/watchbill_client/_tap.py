"""Watch a response's bytes as the application reads them, leaving them as they are.

Every helper of the SDK reads through `iter_bytes`, which has already undone any compression.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, suppress
from typing import Any, Protocol

from watchbill_client._log import log_errors

_METHODS = ("iter_bytes", "aiter_bytes", "close", "aclose")


class Listener(Protocol):
    def feed(self, chunk: bytes) -> None: ...

    def end(self) -> None:
        """Hear that the response is closed. This can come twice, with the last of the bytes in between."""


def tap(response: Any, listener: Listener) -> None:
    """Give a listener each chunk that is read.

    The response is httpx2's, or the older httpx's, which the SDK also accepts.
    """
    iter_bytes, aiter_bytes, close, aclose = (getattr(response, name) for name in _METHODS)

    def feed(chunk: bytes) -> bytes:
        with log_errors():
            listener.feed(chunk)
        return chunk

    def end() -> None:
        for name in _METHODS:
            vars(response).pop(name, None)
        with log_errors():
            listener.end()

    def tapped_iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
        with closing(iter_bytes(chunk_size)) as chunks:
            for chunk in chunks:
                yield feed(chunk)
        end()

    async def tapped_aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        async with aclosing(aiter_bytes(chunk_size)) as chunks:
            async for chunk in chunks:
                yield feed(chunk)
        end()

    def tapped_close() -> None:
        end()
        close()

    async def tapped_aclose() -> None:
        end()
        await aclose()

    if response.is_closed:  # An earlier hook, or the transport, has read it already.
        with suppress(RuntimeError):
            feed(response.content)
        end()
    else:
        tapped = tapped_iter_bytes, tapped_aiter_bytes, tapped_close, tapped_aclose
        vars(response).update(zip(_METHODS, tapped, strict=True))
