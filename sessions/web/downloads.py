"""Send a file of the data folder as a download."""

import asyncio
from collections.abc import AsyncIterator
from typing import BinaryIO

from sessions.domain.limits import MIB


async def chunks_of(file: BinaryIO) -> AsyncIterator[bytes]:
    """Read an open file for a streaming response, and close it. Under ASGI, Django would read it whole first."""
    with file:
        while chunk := await asyncio.to_thread(file.read, MIB):
            yield chunk
