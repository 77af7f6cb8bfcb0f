"""Simulated history from applications that use no Watchbill client, and OpenAI's APIs in less common ways."""

import base64
import json
import struct
import zlib
from datetime import UTC, datetime

from dashboard.demo.scene import Scene
from dashboard.demo.simulator.script import Call, Emit, Say
from sessions.domain.exact_json import Json

MODEL = "gpt-6-sol"


def fix_a_typo(scene: Scene) -> None:
    """The application keeps the history itself, and streams through a gateway."""
    diff = "@@\n-Your order has been dispached.\n+Your order has been dispatched.\n"
    patch = {"type": "apply_patch_call", "operation": {"type": "update_file", "path": "emails/sent.txt", "diff": diff}}
    found = Call("find_text", {"text": "dispached"}, "emails/sent.txt:3")
    said = scene.script("Fix the typo in our shipping email", found, Emit([patch]), Say("I fixed it.", final=True))
    history: list[Json] = [{"role": "user", "content": said}]
    for output in (found.output, "Updated 1 file.", None):
        request = {"model": MODEL, "input": history, "store": False, "metadata": {"agent": "copy-editor"}}
        *_, last = items = scene.capture(request, streamed=True)["output"]
        history = [
            *history,
            *items,
            {"type": f"{last['type']}_output", "call_id": last.get("call_id"), "output": output},
        ]


def draw_a_banner(scene: Scene) -> None:
    """In the background, at a discount."""
    image = {"type": "image_generation_call", "status": "completed", "result": _gradient()}
    image["revised_prompt"] = "A plain banner that fades from teal to navy"
    tokens = {"input_tokens": 40, "output_tokens": scene.random.randint(1000, 4000)}
    said = scene.script("Draw a banner for the winter sale", Emit([image], {"tool_usage": {"image_gen": tokens}}))
    request = {"model": MODEL, "input": said, "tools": [{"type": "image_generation", "model": "gpt-image-2"}]}
    options = {"background": True, "background_options": {"completion_window": "8h"}}
    scene.capture(request | options | {"metadata": {"agent": "designer"}})


def label_a_review(scene: Scene) -> None:
    """A line of a batch's output file."""
    said = scene.script("Label this review: the kettle leaks", Say("Negative: a defect.", final=True))
    response = scene.play({"model": "gpt-6-luna", "input": said, "metadata": {"agent": "review-labeller"}})
    line = {"id": scene.service.new_id("batch_req"), "custom_id": f"review-{scene.random.randint(100, 999)}"}
    scene.send(line | {"response": {"status_code": 200, "body": response}, "error": None})


def track_a_parcel(scene: Scene) -> None:
    """As the Agents SDK for JavaScript exports a run over Chat Completions: each span when it ends."""
    trace, run, agent = (scene.service.new_id(kind) for kind in ("trace", "span", "span"))
    scene.send({"object": "trace", "id": trace, "workflow_name": "Parcels", "group_id": f"chat-{trace[-8:]}"})
    began, history = scene.time, [{"role": "user", "content": "Where is my parcel?"}]

    def span(data: Json, parent: str | None = agent, id: str = "", start: float = 0) -> None:
        start, scene.time = start or scene.time, scene.time + scene.random.uniform(0.3, 2)
        started_at, ended_at = (datetime.fromtimestamp(each, UTC).isoformat() for each in (start, scene.time))
        ids = {"id": id or scene.service.new_id("span"), "trace_id": trace, "parent_id": parent}
        scene.send({"object": "trace.span", **ids, "started_at": started_at, "ended_at": ended_at, "span_data": data})

    def generation(message: Json) -> None:
        usage = {"prompt_tokens": 600 + 200 * len(history), "completion_tokens": 40}
        reply = {"object": "chat.completion", "model": MODEL, "usage": usage, "choices": [{"message": message}]}
        span({"type": "generation", "model": MODEL, "input": list(history), "output": [reply]})
        history.append(message)

    function = {"name": "track_parcel", "arguments": json.dumps({"order": scene.random.randint(1000, 9999)})}
    generation({"role": "assistant", "tool_calls": [{"id": scene.service.new_id("call"), "function": function}]})
    span({"type": "function", "name": function["name"], "input": function["arguments"], "output": "Left on Monday."})
    history.append({"role": "tool", "content": "Left on Monday."})
    generation({"role": "assistant", "content": "It left our warehouse on Monday."})
    span({"type": "agent", "name": "parcel-desk"}, run, agent, began)
    span({"type": "custom", "name": "task", "data": {"sdk_span_type": "task"}}, None, run, began)


STORIES = (fix_a_typo, draw_a_banner, track_a_parcel, label_a_review)


def _gradient(width: int = 320, height: int = 80) -> str:
    """A PNG, in base64."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    row = b"\0" + bytes(part for x in range(width) for part in (10, 150 - 110 * x // width, 140 - 50 * x // width))
    parts = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(row * height),
        b"IEND",
    )
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))).decode()
