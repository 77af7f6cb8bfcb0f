"""How a session's agent and environment were configured."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sessions.domain.exact_json import Json

HOSTED = "openai_hosted"
"""The type of environment whose time the provider bills."""
SELF_HOSTED = "self_hosted"


class Network(NamedTuple):
    access: str = ""
    """`enabled`, `disabled` or `restricted`. Empty where the record does not say."""
    allowed: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()


class RemoteServer(NamedTuple):
    """An MCP server that the provider calls itself, from outside the sandbox."""

    name: str
    host: str


class Skill(NamedTuple):
    name: str
    version: str
    description: str = ""
    path: str = ""


@dataclass(frozen=True, kw_only=True)
class Agent:
    id: str = ""
    name: str = ""
    is_stand_in: bool = False
    """The name is only something to show until the agent's own is known. No policy sees it."""
    model: str = ""
    tier: str = ""
    remote_servers: tuple[RemoteServer, ...] = ()
    settings: Json = field(default_factory=dict)
    """In the provider's own words, for people to read."""


@dataclass(frozen=True, kw_only=True)
class Environment:
    type: str = ""
    id: str = ""
    size: str = ""
    network: Network = field(default_factory=Network)
    skills: tuple[Skill, ...] = ()
    settings: Json = field(default_factory=dict)
