"""The gateway's way to the database. A request has a thread only while it runs a query."""

from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from channels.db import database_sync_to_async

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_threads = ThreadPoolExecutor(4, "gateway")


def query(work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Awaitable[Result]:
    running: Awaitable[Result] = database_sync_to_async(work, thread_sensitive=False, executor=_threads)(
        *args, **kwargs
    )
    return running
