"""Talk to the Watchbill server."""

import json
import os
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPMessage, HTTPResponse, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

Json = dict[str, Any]


class Problem(Exception):
    """Its message is a clause that can follow "as"."""


class Unavailable(Problem):
    """Watchbill did not take a request, and may later."""


class Reply(NamedTuple):
    status: int
    headers: HTTPMessage
    body: Json

    def problem(self, scope: str) -> Problem:
        if self.status in (401, 403):
            return Problem(f"Watchbill refused the key ({self.status}), which must be current and have `{scope}`")
        detail = f" ({detail.rstrip('.')})" if isinstance(detail := self.body.get("detail"), str) else ""
        kind = Unavailable if self.status in (408, 429) or self.status >= 500 else Problem
        return kind(f"Watchbill's address answered {self.status}{detail}")


class Server:
    def __init__(self) -> None:
        self.url = os.environ.get("WATCHBILL_URL", "").strip().rstrip("/")
        self.key = os.environ.get("WATCHBILL_KEY", "").strip()
        address = urlsplit(self.url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise Problem("WATCHBILL_URL is not set to an address such as https://watchbill.example.com")
        if not (self.key and self.key.isascii() and self.key.isprintable()):
            raise Problem("WATCHBILL_KEY is not set to a key. `watchbill key add NAME --scope ingest,ask` makes one")

    def send(self, path: str, body: bytes | None, *, timeout: float, headers: dict[str, str] | None = None) -> Reply:
        """Send a POST, or with no body a GET. No redirect is followed, so the key goes nowhere else."""
        usual = {
            "Authorization": f"Bearer {self.key}",
            "Content-Type": "application/json",
            "User-Agent": "watchbill-hook",
        }
        # Importing urllib takes a tenth of the hook's time, so it is left for where it is needed.
        has_proxy = any(name.lower() in ("http_proxy", "https_proxy") for name in os.environ)
        exchange = _through_urllib if has_proxy else _directly
        try:
            return exchange(f"{self.url}/api/v1{path}", body, usual | (headers or {}), timeout)
        except (OSError, HTTPException) as error:
            raise Unavailable(f"Watchbill cannot be reached ({getattr(error, 'reason', error)})") from error


def _directly(url: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Reply:
    address = urlsplit(url)
    connect = HTTPSConnection if address.scheme == "https" else HTTPConnection
    with closing(connect(address.netloc, timeout=timeout)) as connection:
        target = address._replace(scheme="", netloc="").geturl()
        connection.request("GET" if body is None else "POST", target, body, headers)
        return _read(connection.getresponse())


def _through_urllib(url: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Reply:
    from urllib import request

    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler, request.HTTPHandler, request.HTTPSHandler, request.UnknownHandler):
        opener.add_handler(handler())
    with opener.open(request.Request(url, body, headers), timeout=timeout) as response:
        return _read(response)


def _read(response: HTTPResponse) -> Reply:
    with suppress(ValueError):
        if isinstance(body := json.loads(response.read()), dict):
            return Reply(response.status, response.headers, body)
    return Reply(response.status, response.headers, {})
