"""Run the `watchbill` command in a real process, without paying for its imports each time.

Each process is forked from a server that has loaded Watchbill. It then reads settings of its own.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

WATCHBILL = str(Path(sys.executable).with_name("watchbill"))

_READ_BEFORE_THE_FORK = ("PYTHONIOENCODING", "WATCHBILL_OIDC_ISSUER")  # The second adds an installed app.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.preloaded"])


def start_cold(arguments, env, folder, streams, command=None):
    """The installed script, exactly as a shell starts it. `streams` are the files for input, output and errors."""
    with streams[0].open() as stdin, streams[1].open("a") as stdout, streams[2].open("a") as stderr:
        command = [command or WATCHBILL, *arguments]
        return subprocess.Popen(command, env=env, cwd=folder, stdin=stdin, stdout=stdout, stderr=stderr)


def start_warm(arguments, env, folder, streams):
    too_late = any(env.get(name) != os.environ.get(name) for name in _READ_BEFORE_THE_FORK)
    return (start_cold if too_late else Forked)(arguments, env, folder, streams)


class Forked:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, arguments, env, folder, streams):
        self.args = arguments
        env = {name: str(value) for name, value in env.items()}  # An Address cannot be sent to another process.
        self._process = _forks.Process(target=_run_command, args=(arguments, env, folder, streams))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


def _run_command(arguments, env, folder, streams):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    for number, (path, mode) in enumerate(zip(streams, "raa", strict=True)):
        with path.open(mode) as file:
            os.dup2(file.fileno(), number)
    sys.stdin = os.fdopen(0)  # multiprocessing has put /dev/null in its place.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = [WATCHBILL, *arguments]
    sys.orig_argv = [sys.executable, *sys.argv]

    from dashboard import cli
    from tests.support import clock, preloaded

    preloaded.forget_settings()
    clock.speed_up_if_asked(cli)
    cli.main()
