"""Every route that the gateway serves. Any other is refused, since it might return a call."""

import re
from enum import Enum, auto
from urllib.parse import unquote

from dashboard.gateway.errors import GatewayError


class Route(Enum):
    RESPONSE = auto()
    CHAT = auto()
    COMPACTION = auto()
    EMBEDDING = auto()
    READ_RESPONSE = auto()
    READ_ITEMS = auto()
    AGENTS = auto()
    PASS = auto()
    """It cannot return a call."""


_ID = r"[\w.:@=+%-]+"
_ROUTES = [
    (route, methods.split(), re.compile(pattern.replace("ID", _ID), re.ASCII))
    for route, methods, pattern in (
        (Route.RESPONSE, "POST", "responses"),
        (Route.CHAT, "POST", "chat/completions"),
        (Route.COMPACTION, "POST", "responses/compact"),
        (Route.EMBEDDING, "POST", "embeddings"),
        (Route.READ_RESPONSE, "GET", "responses/ID"),
        (Route.READ_RESPONSE, "POST", "responses/ID/cancel"),
        (Route.READ_ITEMS, "GET", "responses/ID/input_items|conversations/ID/items(/ID)?"),
        (Route.READ_ITEMS, "POST", "conversations/ID/items"),  # A reference to an item is answered with the item.
        (Route.PASS, "DELETE", "responses/ID|conversations/ID(/items/ID)?"),
        (Route.PASS, "POST", "responses/input_tokens|conversations(/ID)?|moderations"),
        (Route.PASS, "GET", "conversations/ID|models(/ID)*"),
        (Route.PASS, "GET POST DELETE", "(files|uploads|containers|skills|vector_stores)(/ID)*"),
        (Route.AGENTS, "GET POST", "agents/sessions(/ID(/events)?)?"),
        (Route.AGENTS, "GET", "agents/sessions/ID(/subagents/ID)?(/turns/ID)?/items"),
        (Route.PASS, "GET", "agents/sessions/ID(/subagents(/ID)?)?(/turns(/ID)?)?"),
        (Route.PASS, "GET", "agents/sessions/ID/(artifacts(/ID(/content)?)?|outcomes/ID/evaluations(/ID)?)"),
        (Route.PASS, "DELETE", "agents/sessions/ID(/artifacts/ID)?"),
        (Route.PASS, "GET POST DELETE", "agents(/agent_ID)?|(vaults|agents/environments|agents/memory_stores)(/ID)*"),
    )
]


def route_for(method: str, path: str) -> Route:
    """Return a request's route, or refuse it. `path` is as it was sent, after `/v1/`."""
    # The upstream may decode an escape, and must then still find the same route.
    is_plain = "%" not in path or (path.startswith("models/") and "%" not in unquote(path))
    if is_plain and not {".", ".."} & set(re.split(r"[/\\]", unquote(path))):
        for route, methods, pattern in _ROUTES:
            if method in methods and pattern.fullmatch(path):
                return route
    raise GatewayError(404, "unlisted_route", f"The gateway does not serve {method} /{path[:100]}.")
