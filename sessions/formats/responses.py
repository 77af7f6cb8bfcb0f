"""OpenAI's Responses API: its events, responses and compactions as facts, and the requests that a client reports."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from sessions.domain.exact_json import Json
from sessions.domain.facts import (
    MAX_TOKENS,
    Fact,
    ItemSeen,
    NoteKind,
    NoteSeen,
    SessionSeen,
    Stage,
    TextStreamed,
    TurnSeen,
)
from sessions.domain.lenient import identifier, label, mapping, sequence, text, whole_number
from sessions.domain.times import from_epoch
from sessions.formats.agents_api import read_error, read_usage

REQUEST, COMPACTION = "watchbill.request", "response.compaction"
IN_CONVERSATION = "*"
"""As the turn that one follows: whichever came just before it."""
_PROGRESS = ("queued", "in_progress", "completed", "incomplete", "cancelled", "failed")
_RUN_BY_THE_APPLICATION = (
    "function_call",
    "custom_tool_call",
    "shell_call",
    "local_shell_call",
    "computer_call",
    "apply_patch_call",
    "mcp_approval_request",
)
_TEXT_EVENTS = {  # the item's type, and the field that holds the text
    "response.output_text.delta": ("message", "delta"),
    "response.output_text.done": ("message", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "delta"),
    "response.reasoning_summary_text.done": ("reasoning", "text"),
}
_RESTATING = (
    "delta",
    "added",
    "done",
    "in_progress",
    "searching",
    "interpreting",
    "generating",
    "compacting",
    "completed",
    "failed",
)


def is_record(body: Json) -> bool:
    kind = text(body.get("object")) or text(body.get("type"))
    return kind.partition(".")[0] == "response" or kind == REQUEST or (kind == "error" and "sequence_number" in body)


def response_named_by(body: Json) -> str:
    return text(_response_in(body).get("id")) or text(body.get("response_id"))


def predecessors(body: Json) -> list[str]:
    """The response and the conversation that this record says its response continues."""
    about = _response_in(body) or mapping(body.get("request"))
    conversation = about.get("conversation")
    return list(
        filter(
            None, [text(about.get("previous_response_id")), text(conversation) or text(mapping(conversation).get("id"))]
        )
    )


def counts_in_text(body: Json) -> bool:
    return isinstance(mapping(_response_in(body).get("usage")).get("input_tokens"), str)


def read_facts(body: Json, response_id: str) -> Iterator[Fact]:
    kind = text(body.get("type"))
    yield SessionSeen("", {"runtime": "responses"}, Stage.ANNOUNCED)
    if response := _response_in(body):
        implied = "in_progress" if kind == "response.created" else kind.removeprefix("response.")
        yield from _response(response, response_id, implied if implied in _PROGRESS else "completed")
    elif kind == REQUEST:
        yield from _request(mapping(body.get("request")), response_id)
    elif kind.startswith("response.output_item.") and (item := mapping(body.get("item"))):
        index, done = whole_number(body.get("output_index")) or 0, kind.endswith("done")
        seen = _item(item if done else item | {"status": "in_progress"}, response_id, index, done=done)
        seen.streamed = True
        yield from (seen, *_traces_of(item, response_id))
    elif kind in _TEXT_EVENTS and (key := identifier(body.get("item_id"))):
        item_type, field = _TEXT_EVENTS[kind]
        begun = {"type": item_type, "turn_id": response_id, "status": "in_progress"}
        yield ItemSeen(key, begun, Stage.ANNOUNCED, streamed=True, output_index=whole_number(body.get("output_index")))
        part = whole_number(body.get("content_index", body.get("summary_index"))) or 0
        yield TextStreamed(key, part, text(body.get(field)), whole=field == "text")
    elif kind == "error":
        message = read_error(body.get("error") or body) or "The service reported an error."
        yield NoteSeen(identifier(f"error {response_id}"), {"message": message, "turn_id": response_id})
    elif not kind.endswith(_RESTATING):
        yield NoteSeen(identifier(kind), {"type": label(kind)}, kind=NoteKind.UNKNOWN)
    if "sequence_number" in body and response:
        yield TurnSeen(response_id, {"streamed": True})


def _response_in(body: Json) -> Json:
    return body if body.get("object") in ("response", COMPACTION) else mapping(body.get("response"))


def _response(response: Json, id: str, implied_status: str) -> Iterator[Fact]:
    explicit, created_at = response.get("object") == COMPACTION, from_epoch(response.get("created_at"))
    status = "completed" if explicit else text(response.get("status")) or implied_status
    progress, output = (
        _PROGRESS.index(status) if status in _PROGRESS else 0,
        list(map(mapping, sequence(response.get("output")))),
    )
    ended, awaits = progress >= 2, status == "completed" and _awaits_the_application(output)
    cut_short = status == "incomplete" and (
        label(mapping(response.get("incomplete_details")).get("reason")) or "no cause"
    )
    compacted = any(item.get("type") == "compaction" for item in output)
    fields = {
        "status": "completed" if cut_short else status,
        "created_at": created_at,
        "started_at": created_at,
        "completed_at": from_epoch(response.get("completed_at")),
        "error": f"The response was cut short ({cut_short})." if cut_short else read_error(response.get("error")),
        "is_request": True,
        "model": label(response.get("model")) or None,
        "tier": label(response.get("service_tier")) or None,
        "usage": read_usage(response.get("usage")),
        "cache_writes": _cache_writes(response),
        "awaits": awaits,
        "compaction": "explicit" if explicit else "in_stream" if compacted else None,
    }
    yield TurnSeen(id, fields | _setting(response), Stage.FINAL if ended else Stage.UNDER_WAY, progress)
    for index, item in enumerate(output):
        # An explicit compaction repeats the messages that it keeps, which are in earlier turns.
        if not explicit or item.get("type") == "compaction":
            seen = _item(item | ({"explicit": True} if explicit else {}), id, index, done=ended)
            seen.turn_start = created_at
            yield from (seen, *_traces_of(item, id))
    session: Json = {
        "status": "requires_action" if awaits else "idle" if ended else "in_progress",
        "last_active_at": created_at,
    }
    metadata = mapping(response.get("metadata"))
    if not explicit:
        agent = {name: response.get(name) for name in ("model", "service_tier", "instructions", "tools", "reasoning")}
        session |= {"agent": agent | {"name": metadata.get("agent")}, "metadata": metadata or None}
        yield _environment(response, as_of=created_at)
    yield SessionSeen("", session, progress=ended + (ended and not awaits), as_of=created_at)


def _awaits_the_application(output: list[Json]) -> bool:
    answered = {text(item.get("call_id")) for item in output if text(item.get("type")).endswith("_output")} - {""}
    return any(
        item.get("type") in _RUN_BY_THE_APPLICATION
        and text(item.get("call_id")) not in answered
        and not _container_of(item)
        for item in output
    )


def _cache_writes(response: Json) -> list[int] | None:
    """Those that last 30 minutes, and 12 hours."""
    details = mapping(mapping(response.get("usage")).get("input_tokens_details"))
    written = whole_number(details.get("cache_write_tokens"), MAX_TOKENS)
    lasting = whole_number(mapping(details.get("cache_write_tokens_details")).get("ttl_12h_tokens"), MAX_TOKENS)
    if lasting is None:
        lasting = (written or 0) * (mapping(response.get("prompt_cache_options")).get("ttl") == "12h")
    return None if written is None else [max(0, written - lasting), min(lasting, written)]


def _request(request: Json, id: str) -> Iterator[Fact]:
    fields = {"model": label(request.get("model")) or None, "has_input": True}
    yield TurnSeen(id, _setting(request) | fields, Stage.ANNOUNCED)
    yield _environment(request, as_of=None)
    given = request.get("input")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else list(map(mapping, sequence(given)))
    # An application that keeps the history itself sends all of it each time. Only its last items are new.
    new = list(takewhile(_is_the_applications, reversed(items)))
    for back, item in enumerate(new, 1):
        yield _item({"type": "message"} | item | {"id": f"{id}/input_{len(new) - back}"}, id, -back, done=True)


def _is_the_applications(item: Json) -> bool:
    return item.get("role") in ("user", "developer", "system") or text(item.get("type")).endswith(
        ("_output", "_response")
    )


def _setting(about: Json) -> Json:
    """What a request and its response can both say of their turn."""
    sandbox = _sandbox(about)
    follows = identifier(about.get("previous_response_id")) or (IN_CONVERSATION if about.get("conversation") else None)
    return {
        "follows": follows,
        "memory": label(sandbox.get("memory_limit")) or None,
        "skills": sandbox.get("skills") or None,
    }


def _sandbox(about: Json) -> Json:
    for tool in map(mapping, sequence(about.get("tools"))):
        if tool.get("type") in ("shell", "local_shell"):
            return mapping(tool.get("environment")) or {"type": "local"}
        if tool.get("type") == "code_interpreter":
            return mapping(tool.get("container")) or {"type": "container_reference"}
    return {}


def _environment(about: Json, as_of: int | None) -> SessionSeen:
    """In the Agents API's terms. A response does not echo skills or network, so whatever names them outranks it."""
    sandbox, policy = _sandbox(about), mapping(_sandbox(about).get("network_policy"))
    environment: Json = {"type": "none" if not sandbox else "local" if sandbox.get("type") == "local" else "container"}
    environment |= {name: sandbox[name] for name in ("skills", "memory_limit") if sandbox.get(name)}
    if policy:
        access = {"disabled": "disabled", "allowlist": "restricted"}.get(text(policy.get("type")), "enabled")
        environment["network"] = {"access": access, "allowed_domains": sequence(policy.get("allowed_domains"))}
    stage = Stage.FINAL if len(environment) > 1 else Stage.UNDER_WAY if sandbox else Stage.ANNOUNCED
    return SessionSeen("", {"environment": environment}, stage, as_of=as_of)


def _item(item: Json, response_id: str, index: int, *, done: bool) -> ItemSeen:
    key = identifier(item.get("id")) or identifier(f"{response_id}/output_{index}")
    return ItemSeen(key, item | {"turn_id": response_id}, Stage.FINAL if done else Stage.UNDER_WAY, output_index=index)


def _traces_of(item: Json, response_id: str) -> Iterator[Fact]:
    """The container that an item ran in, and the files that it cites."""
    if container := _container_of(item):
        yield TurnSeen(response_id, {f"container {container}": True})
    for part in map(mapping, sequence(item.get("content"))):
        for cited in map(mapping, sequence(part.get("annotations"))):
            if cited.get("type") == "container_file_citation" and (file_id := identifier(cited.get("file_id"))):
                name = text(cited.get("filename"))
                fields: dict[str, Any] = {"path": name if "/" in name else f"/mnt/data/{name}", "turn_id": response_id}
                yield NoteSeen(file_id, fields, kind=NoteKind.ARTIFACT)


def _container_of(item: Json) -> str:
    return label(item.get("container_id") or mapping(item.get("environment")).get("container_id"), 180)
