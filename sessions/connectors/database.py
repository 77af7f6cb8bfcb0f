"""A follower's way to the database: one thread, off the event loop, that outlasts an outage."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

RETRY_SECONDS = 1
logger = logging.getLogger(__name__)


class DatabaseThread:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "follower-store")

    async def run(self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        loop = asyncio.get_running_loop()
        while True:
            try:
                return await loop.run_in_executor(self._thread, partial(work, *args, **kwargs))
            except (OperationalError, InterfaceError) as error:
                logger.warning("The database is unavailable (%s). Trying again.", type(error).__name__)
                await loop.run_in_executor(self._thread, lambda: connection.close())
                await asyncio.sleep(RETRY_SECONDS)

    def close(self) -> None:
        self._thread.submit(lambda: connection.close())
        self._thread.shutdown()
