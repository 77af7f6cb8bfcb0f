"""Django's PostgreSQL backend, which waits for a busy server but not for one that is unavailable.

A time-out alone cannot tell the two apart. So whoever has waited a while asks the probe, and then waits on or fails.
"""

import time
from typing import Any, TypeVar

import psycopg
from django.db.backends.postgresql import base
from psycopg.abc import PQGen
from psycopg_pool import PoolTimeout

from dashboard.config.watched_postgresql.probe import ConnectionProbe

Result = TypeVar("Result")

BUSY_POOL_SECONDS = 10
SILENCE_SECONDS = 1
STALLED = "PostgreSQL does not answer."

probe = ConnectionProbe()


class WatchedConnection(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[Result], *args: Any, **kwargs: Any) -> Result:
        return super().wait(self._unless_stalled(gen), *args, **kwargs)

    def _unless_stalled(self, exchange: PQGen[Result]) -> PQGen[Result]:
        """psycopg resumes an exchange ten times a second, with nothing if the socket is not ready."""
        heard_at = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > SILENCE_SECONDS:
                    if probe.problem() and probe.stalled:
                        self.pgconn.finish()
                        raise psycopg.OperationalError(STALLED)
                    heard_at = time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        super().__init__(settings_dict, *args, **kwargs)
        if pool := settings_dict["OPTIONS"].get("pool"):
            pool["connection_class"] = WatchedConnection

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if not self.pool:
            return super().get_new_connection(conn_params)
        probe.parameters = conn_params
        if probe.stalled:
            raise psycopg.OperationalError(STALLED)
        # Before the pool starts, so that a command gives one sentence and not the pool's warnings.
        if self.pool.closed and (problem := probe.problem()):
            raise psycopg.OperationalError(problem)
        try:
            return super().get_new_connection(conn_params)
        except PoolTimeout:
            if problem := probe.problem():
                raise psycopg.OperationalError(problem) from None
        self.pool.check()  # After a restart, the pool would otherwise pause longer after each dead connection.
        return self.pool.getconn(BUSY_POOL_SECONDS)
