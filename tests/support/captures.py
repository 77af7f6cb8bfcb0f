"""Small Agents API records for tests, and a way to store them."""

import json
import uuid
from io import BufferedReader, BytesIO

from sessions.domain.records import Channel, Origin
from sessions.ingest.importing import Import
from sessions.projections.models import Item
from sessions.web.sessions.shapes import item_json, session_json

T0 = 1_793_700_000  # 2026-11-03T10:00:00Z


def usage(read, cached=0, written=0, reasoning=0):
    return {
        "input_tokens": read,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": reasoning},
    }


def hosted(id="env_1", size="medium"):
    return {"type": "openai_hosted", "id": id, "container_size": size}


def session(id="sess_1", model="gpt-6-astra", tier="default", name="billing", **fields):
    agent = {"id": "agent_1", "name": name, "model": model, "service_tier": tier}
    usual = {"status": "idle", "created_at": T0, "environment": {"type": "none"}, "metadata": {}}
    return {"id": id, "object": "agent.session", "agent": agent, **usual, **fields}


def turn(id="turn_1", start=T0, seconds=10, status="completed", session_id="sess_1", **fields):
    times = {"created_at": start, "started_at": start, "completed_at": None if seconds is None else start + seconds}
    return {"id": id, "object": "agent.session.turn", "session_id": session_id, "status": status, **times, **fields}


def subagent(id="subagent_1", parent="agent_1", session_id="sess_1", **fields):
    usual = {"parent_agent_id": parent, "name": "Ash", "status": "active", "opened_at": T0}
    return {"id": id, "object": "agent.session.subagent", "session_id": session_id, **usual, **fields}


def item(type, id, turn_id="turn_1", status="completed", **fields):
    return {"type": type, "id": id, "turn_id": turn_id, "status": status, **fields}


def message(id, text, role="assistant", **fields):
    return item("message", id, role=role, content=[{"type": "output_text", "text": text}], **fields)


def command(id, line="ls", output="", exit_code=0, **fields):
    return item("command_execution", id, command=line, cwd="/workspace", output=output, exit_code=exit_code, **fields)


def event(kind, session_id="sess_1", **fields):
    return {"type": f"agent.session.{kind}", "event_id": f"evt_{uuid.uuid4().hex}", "session_id": session_id, **fields}


def at(seconds, record, session_id="sess_1"):
    return {"at": seconds, "session_id": session_id, "event": record}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def store_bytes(project, capture, session_id=""):
    run = Import(project, Origin(Channel.COMMAND, "a test"), session_id)
    run.read(BufferedReader(BytesIO(capture)))
    return run.finish()


def store(project, *records):
    """Store records that must all be accepted and merged, and return the first session that they name."""
    report = store_bytes(project, lines(*records))
    assert report.refused == []
    assert not project.sessions.exclude(merge_fault="").exists()
    return project.sessions.get(key=next(iter(report.sessions)))


def derived(project):
    """Everything that the API shows of a project's sessions, to compare one way of storing them with another."""
    return {
        each.key: session_json(each) | {"items": [item_json(one) for one in each.items.order_by(*Item.ORDER)]}
        for each in project.sessions.all()
    }
