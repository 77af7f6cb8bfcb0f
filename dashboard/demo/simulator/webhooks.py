"""The signed webhooks that the simulated service sends."""

import json
import urllib.request
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from standardwebhooks import Webhook


def post_webhook(url: str, secret: str, kind: str, session_id: str) -> None:
    id, now = f"wh_{uuid.uuid4().hex}", datetime.now(UTC)
    event = {"id": id, "object": "event", "created_at": int(now.timestamp()), "type": kind, "data": {"id": session_id}}
    body = json.dumps(event)
    headers = {"webhook-id": id, "webhook-timestamp": str(event["created_at"]), "content-type": "application/json"}
    headers["webhook-signature"] = Webhook(secret).sign(id, now, body)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError):
        direct.open(urllib.request.Request(url, body.encode(), headers), timeout=10).close()
