"""Trouble goes to the `watchbill_client` logger, never into the application."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("watchbill_client")


@contextmanager
def log_errors() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("Watchbill's capture failed, so some records may be missing.")
