"""Tell open pages that something changed. A push carries no content: the page asks again, as whoever is reading."""

import asyncio
import logging
from functools import partial

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction

from sessions.infrastructure import redis_sender

logger = logging.getLogger(__name__)
server_loop: asyncio.AbstractEventLoop | None = None
"""Set while this process serves pages."""


def group_name(project_id: int) -> str:
    return f"project.{project_id}"


def announce(project_id: int, *topics: str) -> None:
    """Push these topics once the current transaction has committed."""
    transaction.on_commit(partial(_push, project_id, topics))


def _push(project_id: int, topics: tuple[str, ...]) -> None:
    send = partial(get_channel_layer().group_send, group_name(project_id), {"type": "changed", "topics": topics})
    try:
        if server_loop:
            # The in-memory layer does not wake the loop when it is called from another thread.
            asyncio.run_coroutine_threadsafe(send(), server_loop)
        elif settings.REDIS_URL:
            redis_sender.send_soon((project_id, topics), lambda: asyncio.run(send()))
    except Exception:
        logger.warning("A live update was not sent. Pages will catch up when they next ask.", exc_info=True)
