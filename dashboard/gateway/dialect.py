"""What the gateway needs to know of an API whose replies hold calls."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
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
        """The same for a reply that is whole already. None of its calls is passed."""

    async def keep_alive(self) -> None: ...

    async def finish(self, progress: Progress, decisions: list[Decision]) -> None: ...

    async def fail(self, error: Json) -> None: ...


class Dialect(Protocol):
    """Each is a module."""

    PATH: str

    @property
    def relay_to(self) -> Callable[[Caller, Json], Relay]: ...

    def for_upstream(self, request: Json, patches: Mapping[str, Json], key_id: int) -> Json:
        """The application's request, with the amendments that its `anchors` found."""

    def anchors(self, request: Json, key_id: int) -> Iterator[str]: ...

    def amendments(self, progress: Progress, decisions: list[Decision], key_id: int) -> dict[str, Json]: ...

    def id_of(self, reply: Json) -> str: ...

    def as_record(self, reply: Json) -> Json: ...

    def failure(self, request: Json, error: Json, *, may_be_billed: bool) -> Json:
        """A reply that stands for one that did not come."""

    def calls_in(self, reply: Json) -> list[ProposedCall]: ...

    def as_shown(self, reply: Json, decisions: list[Decision]) -> Json: ...

    def next_request(self, progress: Progress, answers: dict[str, list[Json]]) -> Json:
        """`answers` are by call id."""
