"""All that is known of one call. Its asker and its capture can disagree, and neither is trusted over the other."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

from approvals.policy.rules import Call
from sessions.domain.exact_json import Json

STAND_IN_AGENT = "Agent workflow"
"""What the Agents SDK calls a trace that was given no name."""


def dotted_suffixes(tool: str) -> list[str]:
    """Return what NAME can be in NAMESPACE.NAME, since either part can hold dots."""
    return [tool[at + 1 :] for at, character in enumerate(tool[:-1]) if character == "."]


def same_tool(one: str, other: str) -> bool:
    """Whether two names can mean one tool.

    An application may leave out the namespace that the capture has, or the reverse.
    """
    return one == other or one in dotted_suffixes(other) or other in dotted_suffixes(one)


def names_for(tool: str) -> list[str]:
    """Return the names by which a rule can cover a tool."""
    return [tool, *CallFacts(None, (tool,)).bare_names]


@dataclass(frozen=True)
class CallFacts:
    arguments: Any
    tools: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    metadata: tuple[Json, ...] = ()
    functions: tuple[str, ...] = ()
    """Those of `tools` that look like an MCP tool's SERVER/NAME, but were captured as functions."""

    @classmethod
    def of(cls, call: Call) -> "CallFacts":
        return cls(call.arguments).including(call.tool, call.agent, call.metadata)

    def including(self, tool: str | None = None, agent: str | None = None, metadata: Json | None = None) -> Self:
        agent = None if agent == STAND_IN_AGENT else agent
        tools, agents = _with(self.tools, tool or None), _with(self.agents, agent or None)
        return replace(self, tools=tools, agents=agents, metadata=_with(self.metadata, metadata))

    def including_captured(self, tool: str, *, is_function: bool) -> Self:
        functions = _with(self.functions, tool if is_function and "/" in tool else None)
        return replace(self.including(tool), functions=functions)

    @property
    def bare_names(self) -> list[str]:
        """A dot in an MCP tool's SERVER/NAME is only a dot."""
        functions = (tool for tool in self.tools if "/" not in tool or tool in self.functions)
        names = dict.fromkeys(name for tool in functions for name in dotted_suffixes(tool))
        return [name for name in names if name not in self.tools]

    def readings(self, tools: Iterable[str]) -> Iterator[Call]:
        """Yield each way of putting the facts together.

        An agent or metadata is unknown only if nobody has given one.
        """
        for tool, agent, metadata in product(tools, self.agents or [None], self.metadata or [None]):
            yield Call(tool, self.arguments, agent, metadata)


def _with(known: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
    return known if value is None or value in known else (*known, value)
