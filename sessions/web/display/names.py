"""Stored names as a reader sees them."""

import re
from typing import Any

_KIND_NAMES = {
    "user": "Request",
    "function": "Function call",
    "mcp": "MCP call",
    "result": "Result",
    "code": "Code interpreter",
    "files": "File search",
    "tools": "MCP tools",
    "consent": "Approval",
    "hosted": "Hosted tool",
    "image": "Image generation",
    "search": "Web search",
    "page": "Web page",
    "unknown": "Unknown item",
}
_PRICED_THINGS = {
    "self_hosted": "Self-hosted compute",
    "web_search": "Web search",
    "web_search_preview": "Web search preview",
    "file_search": "File search",
}
_CONTAINER = re.compile(r"container/(\d+)g")


def words(name: Any) -> str:
    return str(name).replace("_", " ")


def priced_thing(subject: str) -> str:
    """Name a subject of the price book, such as `container/4g`."""
    kind, slash, name = subject.partition("/")
    if found := _CONTAINER.fullmatch(subject):
        return f"{found[1]} GB container"
    if slash and kind in ("container", "function", "mcp"):
        return f"Container of {name}" if kind == "container" else name
    return _PRICED_THINGS.get(subject, subject)


def kind_name(kind: str) -> str:
    return _KIND_NAMES.get(kind, kind.capitalize())


def actor_name(actor: str) -> str:
    kind, _, name = actor.partition(":")
    return {"user": name, "key": f"key {name}", "watchbill": "Watchbill"}.get(kind, actor)
