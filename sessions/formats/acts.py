"""Acts of people and of Watchbill, as facts. Only records whose origin marks them as acts are read this way."""

from collections.abc import Iterator

from sessions.formats.exact_json import Json
from sessions.formats.facts import Fact, NoteKind, NoteSeen


def read_facts(act: Json, actor: str, ordinal: int) -> Iterator[Fact]:
    family, _, step = act["type"].partition(".")
    if family == "approval":
        yield NoteSeen(str(ordinal), act | {"step": step, "actor": actor}, kind=NoteKind.APPROVAL)
