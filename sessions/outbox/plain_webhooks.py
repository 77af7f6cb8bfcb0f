"""Post an alert to an http(s) address exactly as it was pasted. Apprise would take its query for options."""

from contextlib import suppress
from urllib.parse import urlsplit

SERVICE = "JSON webhook"
REQUEST_SECONDS = 4


def is_web_address(url: str) -> bool:
    """Whether this is a whole http(s) address.

    Django's own validator refuses a host with no domain, which is how containers name each other.
    """
    with suppress(ValueError):
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        return parts.scheme in ("http", "https") and bool(host) and parts.port != 0 and url.split() == [url]
    return False


def post_alert(url: str, title: str, body: str) -> bool:
    """Post an alert, and return whether it was taken.

    The fields are those that Apprise sends to `json://`, with `text` for receivers that read Slack's form.
    """
    import httpx2  # Slow to load, and most processes never need it.

    alert = {"version": "1.0", "type": "info", "title": title, "message": body, "attachments": []}
    try:
        with httpx2.stream("POST", url, json=alert | {"text": f"{title}\n{body}"}, timeout=REQUEST_SECONDS) as reply:
            return reply.is_success
    except (httpx2.HTTPError, httpx2.InvalidURL):
        return False
