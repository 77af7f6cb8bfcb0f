"""Name the session of a Responses call, where the application does or where Watchbill could not tell."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from watchbill_client._recent import Recent
from watchbill_client._records import Json, mapping

SESSION_ID = re.compile(r"\w[\w.:@=+-]{0,199}", re.ASCII)
MAX_IDS = 50_000

named_session: ContextVar[str] = ContextVar("watchbill_session", default="")


@contextmanager
def in_session(session_id: str) -> Iterator[None]:
    if not (isinstance(session_id, str) and SESSION_ID.fullmatch(session_id)):
        raise ValueError("A session id has at most 200 ASCII letters, digits and _.:@=+- signs.")
    token = named_session.set(session_id)
    try:
        yield
    finally:
        named_session.reset(token)


class _Place(NamedTuple):
    session_id: str
    named: bool
    """False for a chain that goes by its conversation or its first response."""


class Chains:
    def __init__(self) -> None:
        self._places: Recent[_Place] = Recent(MAX_IDS)
        """By the ids of responses and of their items."""

    def name_of(self, response_id: str) -> str:
        place = self._places.get(response_id)
        return place.session_id if place and place.named else ""

    def join(self, response: Json, request: Json, name: str) -> str:
        """Remember where a response belongs. Return the session id for its envelopes, if they need one."""
        previous, conversation = response.get("previous_response_id"), mapping(response.get("conversation")).get("id")
        compacting = response.get("object") == "response.compaction"
        given = [mapping(item) for item in request["input"]] if isinstance(request.get("input"), list) else []
        if name:
            place, stated = _Place(name, True), True
        elif known := self._places.get(response["id"]):
            place, stated = known, False
        elif link := previous or conversation or request.get("previous_response_id"):
            place, stated = self._places.get(link) or _Place(link, False), compacting
        else:
            passed_on = (item for item in reversed(given) if compacting or item.get("type") == "compaction")
            found = next(filter(None, (self._places.get(_key(item)) for item in passed_on)), None)
            place, stated = found or _Place(response["id"], False), bool(found)
        self._places.put(response["id"], place)
        # A response's id can be too long for a session's.
        return place.session_id if (stated or place.named) and SESSION_ID.fullmatch(place.session_id) else ""

    def record_output(self, response: Json) -> None:
        if place := self._places.get(response["id"]):
            for key in filter(None, (_key(mapping(item)) for item in response.get("output") or [])):
                self._places.put(key, place)


def _key(item: Json) -> str:
    """Return what identifies an item. A compaction item can be passed on without its id."""
    if item.get("type") == "compaction" and (content := item.get("encrypted_content")):
        return hashlib.sha256(str(content).encode()).hexdigest()
    return str(item.get("id") or "")
