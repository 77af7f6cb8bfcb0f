"""One simulated session: the objects that the service would save, and the events that it would stream."""

from collections.abc import Callable
from copy import deepcopy
from random import Random
from typing import Any

from dashboard.demo.simulator.script import Agent
from sessions.domain.exact_json import Json
from sessions.domain.usage import Usage


class SimulatedSession:
    def __init__(self, agent: Agent, metadata: Json, clock: Callable[[], float], random: Random) -> None:
        self.clock, self.random = clock, random
        self.id = self.new_id("sess")
        self.listeners: list[Callable[[Json], None]] = []
        self.turns: list[Json] = []
        self.items: list[Json] = []
        self.subagents: list[Json] = []
        self.artifacts: list[Json] = []
        self.evaluations: list[Json] = []
        self.spans: dict[str, list[Json]] = {}
        """By root turn."""
        self.files: dict[str, bytes] = {}
        self.usage: dict[str, Usage] = {}
        """By turn. A root turn's includes its subagents'."""
        self.consumed: list[tuple[int, str, Usage]] = []
        """When each turn started, its model, and its own usage. Only the bill shows these."""
        self.results: dict[str, Json] = {}
        """The answers to required actions, by call or request id."""
        self.object: Json = {
            "id": self.id,
            "object": "agent.session",
            "created_at": self.now(),
            "last_active_at": self.now(),
            "status": "idle",
            "required_actions": [],
            "error": None,
            "agent": self._describe_agent(agent),
            "environment": self._describe_environment(agent),
            "metadata": metadata,
            "spend_control": {"limit": None, "consumed": None},
            "usage": None,
            "vault_ids": [],
        }

    def now(self) -> int:
        return int(self.clock())

    def new_id(self, prefix: str) -> str:
        return f"{prefix}_{self.random.getrandbits(96):024x}"

    def emit(self, kind: str, **fields: Any) -> None:
        names_session = {} if "session" in fields or "subagent" in fields else {"session_id": self.id}
        full_name = kind if kind.startswith(("agent.", "error")) else f"agent.session.{kind}"
        event = deepcopy({"type": full_name, "event_id": self.new_id("evt"), **names_session, **fields})
        for listener in list(self.listeners):
            listener(event)

    def set_status(self, status: str) -> None:
        self.object |= {"status": status, "last_active_at": self.now()}
        self.emit(status, session=self.object)

    def counted(self, turn: Json) -> Json:
        """A turn as it reads once its usage is known, which it never is in the stream."""
        return turn | {"usage": wire_usage(self.usage[turn["id"]])}

    def trace(self, turn: Json) -> Json:
        otlp = {"resourceSpans": [{"scopeSpans": [{"spans": self.spans[turn["id"]]}]}]}
        about = {"id": turn["id"], "session_id": self.id, "created_at": turn["created_at"]}
        return {"object": "agent.session.trace", **about, "otlp": otlp}

    def _describe_agent(self, agent: Agent) -> Json:
        return {
            "id": self.new_id("agent"),
            "name": agent.name,
            "model": agent.model,
            "instructions": agent.instructions,
            "service_tier": "default",
            "tools": agent.tools,
            "reasoning": {"effort": "medium", "summary": "auto"},
            "text": {"format": {"type": "text"}, "verbosity": "medium"},
            "multi_agent": {"enabled": bool(agent.container_size), "max_concurrent_subagents": None},
        }

    def _describe_environment(self, agent: Agent) -> Json:
        if not agent.container_size:
            return {"type": "none"}
        return {
            "type": "openai_hosted",
            "id": self.new_id("env"),
            "container_size": agent.container_size,
            "network": {"access": "enabled", "allowed_domains": []},
            "packages": {"python": [], "system": [], "npm": []},
            **{name: [] for name in ("capability_directories", "skills", "plugins", "files")},
        }


def wire_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.total_tokens,
    }
