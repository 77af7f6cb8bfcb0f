"""What a simulated agent does, step by step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sessions.domain.exact_json import Json


@dataclass
class Say:
    text: str
    final: bool = False
    from_output: Callable[[Json], str] | None = None
    """In a session, the words to use instead, given the JSON output of the latest function call."""


@dataclass
class Think:
    summary: str


@dataclass
class Run:
    command: str
    output: str = ""
    exit_code: int = 0
    seconds: float = 2


@dataclass
class Search:
    query: str


@dataclass
class UseMcp:
    server: str
    name: str
    arguments: Json
    output: str
    failed: bool = False
    needs_approval: bool = False


@dataclass
class Call:
    """A function that the application runs. `output` is its answer where there is no application to ask."""

    name: str
    arguments: Json
    output: Any = None
    if_refused: str = ""
    """The agent's last words if the call does not succeed. Without them it carries on."""
    namespace: str = ""

    @property
    def naming(self) -> Json:
        return {"name": self.name} | ({"namespace": self.namespace} if self.namespace else {})


@dataclass
class Together:
    """Function calls that are all pending at once."""

    calls: list[Call]


@dataclass
class Visit:
    """The browser needs leave to open an origin, or to sign in to it."""

    origin: str
    reason: str
    sign_in: bool = False


@dataclass
class Evaluate:
    passed: bool
    feedback: str


@dataclass
class Helper:
    name: str
    instructions: str
    steps: list["Step"]
    model: str | None = None


@dataclass
class Delegate:
    """Subagents that work side by side, and are waited for."""

    helpers: list[Helper]


@dataclass
class Fail:
    code: str
    message: str


@dataclass
class Emit:
    """Output items of a response, as they are given. The response ends with them."""

    items: list[Json]
    response: Json = field(default_factory=dict)
    """Fields of the response, such as its `status`."""


Step = Emit | Say | Think | Run | Search | UseMcp | Call | Together | Visit | Evaluate | Delegate | Fail


@dataclass
class Script:
    request: str
    steps: list[Step]
    artifacts: dict[str, bytes] = field(default_factory=dict)


@dataclass
class Agent:
    name: str
    model: str
    instructions: str
    container_size: str | None = None
    tools: list[Json] = field(default_factory=list)
