"""Send an application's OpenAI agent sessions to Watchbill, and hold its tool calls for approval."""

from watchbill_client._calls import Outcome
from watchbill_client._gate import approval_id
from watchbill_client._gated import Gated
from watchbill_client._streams import AsyncSessionStream, SessionStream
from watchbill_client._watchbill import Watchbill, capture
from watchbill_client._webhooks import Decision, InvalidWebhook, verify_webhook

__all__ = [
    "AsyncSessionStream",
    "Decision",
    "Gated",
    "InvalidWebhook",
    "Outcome",
    "SessionStream",
    "Watchbill",
    "approval_id",
    "capture",
    "verify_webhook",
]
