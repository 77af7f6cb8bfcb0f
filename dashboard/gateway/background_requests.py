"""What is kept of a request in the background, for the polls and streams that come for its response later."""

from dataclasses import replace
from typing import NamedTuple

from dashboard.gateway.admission import Admitted
from dashboard.gateway.amendments import find_amendment, save_amendments
from sessions.domain.records import response_key

_LABELS = ("session_id", "requested_by", "metadata", "place")


class BackgroundRequest(NamedTuple):
    admitted: Admitted
    """The reader, with the labels that the request had. A reader's own could put a call under another rule."""
    is_streamed: bool


def save_background_request(admitted: Admitted, response_id: str, *, is_streamed: bool) -> None:
    patch = {"labels": {name: getattr(admitted, name) for name in _LABELS}, "is_streamed": is_streamed}
    save_amendments(admitted.project, response_id, {f"background {response_id}": patch})


def load_background_request(reader: Admitted, id: str) -> BackgroundRequest:
    """Return what was kept of a response's request.

    A response that was not begun here, or not in the background, has only its reader's labels.
    """
    patch = find_amendment(reader.project, f"background {response_key(id)}")
    return BackgroundRequest(replace(reader, **patch.get("labels", {})), patch.get("is_streamed", False))
