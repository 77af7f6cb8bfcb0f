"""Check the webhook that Watchbill posts on a decision, which is signed as Standard Webhooks."""

import base64
import hmac
import time
from collections.abc import Mapping
from dataclasses import dataclass, fields

from watchbill_client._records import mapping, parse

TOLERANCE = 300


class InvalidWebhook(ValueError):
    """The request is not a recent decision from your Watchbill."""


@dataclass(frozen=True)
class Decision:
    id: str
    """The approval's id."""
    status: str
    session_id: str
    call_id: str
    tool: str


def verify_webhook(body: bytes | str, headers: Mapping[str, str], secret: str) -> Decision:
    """Return the decision in a request's raw body, or raise `InvalidWebhook`."""
    key, body = _key(secret), body.encode() if isinstance(body, str) else body
    sent = {name.lower(): value for name, value in headers.items()}
    id, timestamp, signatures = (sent.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
    if not (id + timestamp + signatures).isascii():
        raise InvalidWebhook("The webhook's headers are malformed.")
    expected = "v1," + base64.b64encode(hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")).decode()
    if not any(hmac.compare_digest(expected, each) for each in signatures.split()):
        raise InvalidWebhook("The signature does not match. Pass the body exactly as it arrived.")
    if not timestamp.isdigit() or abs(time.time() - int(timestamp)) > TOLERANCE:
        raise InvalidWebhook("The webhook's time is more than five minutes from this machine's.")
    event = parse(body)
    values = [mapping(event.get("data")).get(field.name) for field in fields(Decision)]
    if event.get("type") != "approval.decided" or not all(isinstance(each, str) for each in values):
        raise InvalidWebhook("The webhook is not a decision.")
    return Decision(*map(str, values))


def _key(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_").rstrip("=") + "==")
    except ValueError:
        key = b""
    if not key:  # Anyone could sign with an empty key.
        raise ValueError("Pass the webhook's secret, which starts with whsec_.")
    return key
