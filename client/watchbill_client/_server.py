"""Talk to the Watchbill server."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import httpx2

from watchbill_client._log import log
from watchbill_client._records import mapping, parse
from watchbill_client._retry_after import retry_after

TIMEOUT = httpx2.Timeout(30, connect=5)
# Each call that waits for approval holds a connection, and must not keep others from one.
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20)


class Unavailable(Exception):
    """Watchbill did not take a request, and may later."""

    def __init__(self, reason: str, status: int | None = None, wait: float = 0) -> None:
        super().__init__(reason)
        self.status, self.wait = status, wait


class Server:
    def __init__(self, url: str, key: str) -> None:
        self._url, self._key = url, key

    @cached_property
    def _http(self) -> httpx2.Client:
        headers = {"Authorization": f"Bearer {self._key}", "User-Agent": "watchbill-client"}
        return httpx2.Client(base_url=f"{self._url}/api/v1", headers=headers, timeout=TIMEOUT, limits=LIMITS)

    def prepare(self) -> None:
        """Make the HTTP client now.

        It imports modules, and a fork while another thread did that would hang the child.
        """
        with suppress(Exception):  # The first request will report it.
            _ = self._http

    def request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            return self._http.request(method, path, **options)
        except Exception as error:  # Bad proxy or certificate settings raise errors of other kinds.
            raise Unavailable(f"it cannot be reached ({type(error).__name__})") from error

    def post_events(self, lines: list[bytes]) -> list[bytes]:
        """Return the lines that Watchbill will never take."""
        reply = self.request("POST", "/events", content=b"".join(lines), headers={"Content-Type": "application/jsonl"})
        status, body = reply.status_code, parse(reply.content)
        if status == 413 and len(lines) > 1:
            half = len(lines) // 2
            return self.post_events(lines[:half]) + self.post_events(lines[half:])
        if status == 413:
            log.warning("Watchbill refused a record of %d bytes as too large.", len(lines[0]))
            return lines
        # A proxy's own 200 or 400 says nothing about the records.
        if status in (200, 400) and isinstance(body.get("refused"), list):
            reasons = {mapping(each).get("line"): mapping(each).get("reason") for each in body["refused"]}
            if reasons:
                log.warning("Watchbill refused %d records. The first: %s", len(reasons), next(iter(reasons.values())))
            return [line for number, line in enumerate(lines, 1) if number in reasons]
        if status in (401, 403):
            raise Unavailable(
                f"it refused the key ({status}), which must be current and have the `ingest` scope", status
            )
        raise Unavailable(f"its address answered {status}", status, retry_after(reply.headers))

    def close(self) -> None:
        if "_http" in vars(self):
            self._http.close()
