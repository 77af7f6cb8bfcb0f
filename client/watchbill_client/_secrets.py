"""Blank the credentials in a Responses request, which its response can echo."""

import re
from typing import Any

from watchbill_client import _exact
from watchbill_client._records import mapping

_MARKERS = re.compile(rb'"(?:domain_secrets|authorization|headers)"', re.IGNORECASE)


def without_secrets(source: bytes) -> bytes:
    """Blank the credentials in valid JSON. Most holds no secret, and is not parsed."""
    return _exact.dumps(_blanked(_exact.loads(source))).encode() if _MARKERS.search(source) else source


def _blanked(value: Any) -> Any:
    if isinstance(value, list):
        return [_blanked(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {
        name: "" if name.lower() == "authorization" and isinstance(each, str) else _blanked(each)
        for name, each in value.items()
    }
    if isinstance(kept.get("domain_secrets"), list):
        kept["domain_secrets"] = [mapping(secret) | {"value": ""} for secret in kept["domain_secrets"]]
    if kept.get("type") == "mcp" and isinstance(kept.get("headers"), dict):
        kept["headers"] = dict.fromkeys(kept["headers"], "")  # A key can go by any header's name.
    return kept
