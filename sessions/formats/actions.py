"""Acts of people and of Watchbill, as facts. Only records whose origin marks them as acts are read this way."""

from collections.abc import Iterator

from sessions.domain.exact_json import Json
from sessions.domain.facts import Fact, NoteKind, NoteSeen, SessionSeen, Stage
from sessions.domain.lenient import identifier

CONTENT = frozenset({"arguments", "output", "reason", "note", "requested_by", "path", "problem"})
"""The fields of an act that can hold what an agent, a tool or a person wrote."""
_NOTICES = {
    "turn.cancel_requested": "Asked to cancel the turn",
    "artifact.archive_requested": "Asked to archive the artifacts",
    "openai_copy.deletion_requested": "Asked OpenAI to delete its copy",
    "openai_copy.deleted": "OpenAI deleted its copy",
}


def without_content(act: Json) -> Json:
    """Who decided what, and no more. Acts about the erasure itself keep their reasons."""
    if act["type"].startswith(("hold.", "openai_copy.")):
        return act
    return {name: None if name in CONTENT or name == "digest" else value for name, value in act.items()}


def read_facts(act: Json, actor: str, ordinal: int) -> Iterator[Fact]:
    family, _, step = act["type"].partition(".")
    if family == "approval":
        yield NoteSeen(str(ordinal), act | {"step": step, "actor": actor}, kind=NoteKind.APPROVAL)
    elif act["type"] == "artifact.archived":
        fields = {name: act[name] for name in ("path", "turn_id", "sha256", "size_bytes")}
        yield NoteSeen(identifier(act["artifact_id"]), fields, Stage.FINAL, kind=NoteKind.ARTIFACT)
    elif act["type"] == "erasure.inherited":
        yield SessionSeen("", {"inherits_erasure": True})
    elif family == "hold":
        hold = {"placed": step == "placed", "reason": act["reason"], "by": actor}
        yield SessionSeen("", {"hold": hold})
    elif act["type"] == "budget.crossed":
        yield NoteSeen(f"act {ordinal}", {"message": act["message"]}, kind=NoteKind.BUDGET)
    elif message := _NOTICES.get(act["type"]):
        yield NoteSeen(f"act {ordinal}", {"message": message, "actor": actor})
