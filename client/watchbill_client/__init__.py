"""Send an application's OpenAI agent sessions to Watchbill."""

from watchbill_client._watchbill import Watchbill, capture

__all__ = ["Watchbill", "capture"]
