"""What the gateway needs to know of an API whose replies hold calls."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from dashboard.gateway.caller import Caller
from dashboard.gateway.calls import Decision, ProposedCall
from dashboard.gateway.progress import Progress
from dashboard.gateway.round_log import RoundLog
from dashboard.gateway.upstream_client import Reply
from sessions.domain.exact_json import Json

MayPass = Callable[[ProposedCall], Awaitable[bool]]
"""Commits what has been seen, and then says whether no rule names the call."""


class Relay(Protocol):
    """One stream to the application, made from those of one or more rounds."""

    passed: list[ProposedCall]
    """This round's calls that have gone to the application already."""

    async def relay(self, reply: Reply, log: RoundLog, may_pass: MayPass) -> Json:
        """Pass on all that needs no decision, short of the end. Return the whole reply."""

    async def replay(self, reply: Json) -> None:
        """Do the same for a reply that is whole already. None of its calls is passed."""

    async def keep_alive(self) -> None: ...

    async def finish(self, progress: Progress, decisions: list[Decision]) -> None: ...

    async def fail(self, error: Json) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Where one of these takes a number, it is the id of the caller's key."""

    path: str
    relay_to: Callable[[Caller, Json], Relay]
    """For a request that is streamed."""

    anchors: Callable[[Json, int], Iterator[str]]
    """All that a request names or resends, by which its amendments are found."""
    for_upstream: Callable[[Json, Mapping[str, Json], int], Json]
    """The application's request, with those amendments made."""
    amendments: Callable[[Progress, list[Decision], int], dict[str, Json]]
    """By anchor, what later requests will need after these decisions."""

    id_of: Callable[[Json], str]
    as_record: Callable[[Json], Json]
    failure: Callable[[Json, Json, bool], Json]
    """From a request, an error and whether it may be billed, a reply that stands for one that did not come."""

    calls_in: Callable[[Json], list[ProposedCall]]
    as_shown: Callable[[Json, list[Decision]], Json]
    next_request: Callable[[Progress, dict[str, list[Json]]], Json]
    """With the gateway's own answers, by call id."""
