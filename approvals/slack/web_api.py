"""Calls to Slack's Web API, through its SDK, with its errors in words."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from django.conf import settings

from approvals.slack.models import SlackWorkspace
from sessions.domain.lenient import label
from sessions.infrastructure.encryption import decrypt
from sessions.infrastructure.errors import Refused

if TYPE_CHECKING:
    from slack_sdk import WebClient
    from slack_sdk.errors import SlackApiError

REQUEST_SECONDS = 5
DEFAULT_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 30, 3600
_TEMPORARY_ERRORS = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_ADVICE = {
    ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"): "Connect with new tokens.",
    ("missing_scope", "not_allowed_token_type"): "Make the app and its tokens as the settings page describes.",
    ("channel_not_found", "not_in_channel", "is_archived"): "Invite the app to the channel, or choose another.",
    ("user_not_found",): "Copy the member ID from the person's profile in Slack.",
}


class SlackRefused(Refused):
    def __init__(self, error: str) -> None:
        advice = next((advice for errors, advice in _ADVICE.items() if error in errors), "")
        super().__init__(f"Slack refused ({error}). {advice}".strip())
        self.error = error


class SlackUnavailable(Refused):
    """The same call may work later. `retry_after_seconds` is set if Slack asked for a pause."""

    def __init__(self, problem: str, retry_after_seconds: int = 0) -> None:
        super().__init__(problem)
        self.retry_after_seconds = retry_after_seconds


@contextmanager
def slack(token: str) -> Iterator["WebClient"]:
    from slack_sdk import WebClient  # Slow to load, and most processes never need it.
    from slack_sdk.errors import SlackApiError

    client = WebClient(token, settings.WATCHBILL_SLACK_API, REQUEST_SECONDS, retry_handlers=[])  # The outbox retries.
    client.proxy = proxy()
    try:
        yield client
    except SlackApiError as error:
        raise refusal_in(error) from None
    except (OSError, HTTPException) as error:
        raise SlackUnavailable(f"Slack could not be reached ({type(error).__name__}).") from None


@contextmanager
def as_bot(workspace: SlackWorkspace) -> Iterator["WebClient"]:
    with slack(decrypt(workspace.sealed_bot_token)) as client:
        yield client


def proxy() -> str | None:
    """Return the proxy for Slack's address, if any. The SDK reads HTTPS_PROXY for itself, but not NO_PROXY."""
    address = urlsplit(settings.WATCHBILL_SLACK_API)
    return None if proxy_bypass(address.hostname or "") else getproxies().get(address.scheme)


def refusal_in(error: "SlackApiError") -> Refused:
    reply = error.response
    code = label(reply.data.get("error"), 60) if isinstance(reply.data, dict) else ""
    if reply.status_code == 429 or code in ("ratelimited", "rate_limited"):
        asked = str(reply.headers.get("Retry-After", ""))[:9]
        seconds = min(max(int(asked), 1), MAX_PAUSE_SECONDS) if asked.isdecimal() else DEFAULT_PAUSE_SECONDS
        return SlackUnavailable(f"Slack's rate limit was reached. It asked for a pause of {seconds} s.", seconds)
    # What is not one of Slack's codes is some proxy's page.
    if reply.status_code >= 500 or code in _TEMPORARY_ERRORS or not code.isidentifier():
        return SlackUnavailable(f"Slack is not answering properly (HTTP {reply.status_code}).")
    return SlackRefused(code)
