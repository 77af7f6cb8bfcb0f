"""Send rollouts as they grow, from a process of its own: Codex ends a turn's record only after its last hook."""

import gzip
import time
from pathlib import Path

from watchbill_hook.backlog import Backlog
from watchbill_hook.pieces import Position, context_lines, new_lines
from watchbill_hook.server import Problem, Reply, Server

PIECE_BYTES = 512 * 1024
POLL = 0.5
MAX_PAUSE = 10
QUIET_SECONDS = 60
"""With no new line or hook for so long, the sender ends. The next hook starts another."""
RETRY_SECONDS = 600
_DELAYED = "Sending was held up"


def follow(backlog: Backlog, server: Server) -> None:
    while backlog.has_new:  # A hook that came as this was ending has left its rollout to it.
        with backlog.lock("following") as taken:
            if not taken:
                return
            _follow_until_quiet(backlog, server)


def flush(backlog: Backlog, server: Server) -> list[str]:
    """Return the warnings about lines that will never be sent."""
    backlog.take_new()
    _send_all(backlog, server)
    return [warning for warning in backlog.take_warnings() if not warning.startswith(_DELAYED)]


def _follow_until_quiet(backlog: Backlog, server: Server) -> None:
    active_at, pause = time.monotonic(), POLL
    while True:
        if backlog.take_new():
            active_at = time.monotonic()
        try:
            if _send_all(backlog, server):
                active_at = time.monotonic()
        except Problem as problem:
            if pause == POLL:
                backlog.warn(f"{_DELAYED}, as {problem}. Nothing is lost, and it is tried again.")
            if time.monotonic() - active_at > RETRY_SECONDS:
                return
            pause = min(2 * pause, MAX_PAUSE)
        else:
            if time.monotonic() - active_at > QUIET_SECONDS:
                backlog.close_all()
                return
            pause = POLL
        time.sleep(pause)


def _send_all(backlog: Backlog, server: Server) -> bool:
    """Return whether there was anything to send. Trouble with one rollout does not hold up the others."""
    sent, problems = False, []
    with backlog.lock("sending", wait=True):
        for rollout in backlog.rollouts():
            try:
                sent |= _send_rest(rollout, backlog, server)
            except Problem as problem:
                problems.append(problem)
            except OSError as error:
                backlog.warn(f"The rest of {rollout} was not sent: {error.strerror}.")
                backlog.close(rollout)
    if problems:
        raise problems[0]
    return sent


def _send_rest(rollout: Path, backlog: Backlog, server: Server) -> bool:
    with rollout.open("rb") as file:
        start = position = known if (known := backlog.position_in(rollout)).is_in(file) else Position()
        size = PIECE_BYTES
        while lines := new_lines(file, position, size):
            body = gzip.compress(b"".join(context_lines(file, position) + lines), compresslevel=3)
            reply = server.send("/events", body, timeout=60, headers={"Content-Type": "application/octet-stream"})
            if reply.status == 413 and len(lines) > 1:
                size = max(sum(map(len, lines[:-1])) // 2, 1)
                continue
            for reason in _refusals_in(reply):
                backlog.warn(f"Watchbill refused a line of {rollout}: {reason}")
            backlog.mark_sent(rollout, position := position.after(lines))
            size = min(2 * size, PIECE_BYTES)
    return position != start


def _refusals_in(reply: Reply) -> list[str]:
    """Why lines will never be taken. It raises if they may be, and a proxy's own 200 says nothing about them."""
    if reply.status == 413:
        return ["It is too large."]
    if reply.status == 200 and isinstance(refused := reply.body.get("refused"), list):
        return [each["reason"] for each in refused]
    raise reply.problem("ingest")
