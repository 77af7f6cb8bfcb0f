"""Processes that project what a large import appends, while it goes on reading.

Each is told which streams to take, and reads their records from the log. If one dies, the importer does its work.
"""

import gc
import os
import subprocess
import sys
from contextlib import suppress
from itertools import cycle

from sessions.infrastructure import redis_sender
from sessions.projections.backlog import project_streams

MAX_WORKERS = 3
"""One importer cannot keep more than this busy."""
_START = "import gc, django; gc.disable(); django.setup(); from sessions.projections.workers import serve; serve()"


class Workers:
    def __init__(self) -> None:
        count = max(1, min(MAX_WORKERS, (os.cpu_count() or 1) - 1))
        # They import from where this process does, and never from the folder of captures that it was started in.
        command, env = [sys.executable, "-P", "-c", _START], os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        # In sessions of their own, so that Ctrl-C interrupts only the importer, which then finishes with them.
        self._processes = [
            subprocess.Popen(command, env=env, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
            for _ in range(count)
        ]
        self._turns, self._given = cycle(self._processes), list[list[int]]()

    def give(self, stream_ids: list[int]) -> None:
        self._given.append(stream_ids)
        if (pipe := next(self._turns).stdin) and stream_ids:
            with suppress(BrokenPipeError):
                pipe.write(" ".join(map(str, stream_ids)).encode() + b"\n")

    def finish(self) -> None:
        """Return once everything that was given is projected. This process works back from the newest."""
        for process in self._processes:
            assert process.stdin
            process.stdin.close()
        for stream_ids in reversed(self._given):
            project_streams(stream_ids)
        for process in self._processes:
            process.wait()


def serve() -> None:
    gc.freeze()  # As the command that started it does.
    gc.set_threshold(20_000)
    gc.enable()
    for line in sys.stdin:
        project_streams(list(map(int, line.split())))
    redis_sender.finish()
