"""All that is known of one call. Its asker and its capture can disagree, and neither is trusted over the other."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

from approvals.policy.rules import Call
from sessions.formats.exact_json import Json

STAND_IN_AGENT = "Agent workflow"
"""What the Agents SDK calls a trace that was given no name."""


def bare_name(tool: str) -> str:
    """NAME, of NAMESPACE.NAME. A dot in an MCP tool's SERVER/NAME is only a dot."""
    return tool if "/" in tool else tool.rpartition(".")[2] or tool


def same_tool(one: str, other: str) -> bool:
    """An application may leave out the namespace that the capture has, or the reverse."""
    return one in (other, bare_name(other)) or bare_name(one) == other


@dataclass(frozen=True)
class CallFacts:
    arguments: Any
    tools: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    metadata: tuple[Json, ...] = ()

    @classmethod
    def of(cls, call: Call) -> "CallFacts":
        return cls(call.arguments).including(call.tool, call.agent, call.metadata)

    def including(self, tool: str | None = None, agent: str | None = None, metadata: Json | None = None) -> Self:
        agent = None if agent == STAND_IN_AGENT else agent
        tools, agents = _with(self.tools, tool or None), _with(self.agents, agent or None)
        return type(self)(self.arguments, tools, agents, _with(self.metadata, metadata))

    @property
    def bare_names(self) -> list[str]:
        return [name for name in dict.fromkeys(map(bare_name, self.tools)) if name not in self.tools]

    def readings(self, tools: Iterable[str]) -> Iterator[Call]:
        """Each way of putting the facts together. An agent or metadata is unknown only if nobody has given one."""
        for tool, agent, metadata in product(tools, self.agents or [None], self.metadata or [None]):
            yield Call(tool, self.arguments, agent, metadata)


def _with(known: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
    return known if value is None or value in known else (*known, value)
