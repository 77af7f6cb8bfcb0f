"""The gateway's own errors, in OpenAI's shape so that its SDKs raise them properly."""

import logging

from dashboard.config.outages import outage_behind
from sessions.domain import exact_json
from sessions.domain.exact_json import Json

logger = logging.getLogger(__name__)


class GatewayError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    @property
    def may_be_retried(self) -> bool:
        return self.status >= 500

    def as_json(self) -> Json:
        kind = "server_error" if self.status >= 500 else self.code if self.status == 429 else "invalid_request_error"
        return {"message": f"Watchbill: {self}", "type": kind, "param": None, "code": self.code}


class UpstreamError(Exception):
    """The upstream's own refusal, which is passed on as it came."""

    def __init__(self, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
        super().__init__(f"The upstream answered {status}.")
        self.status, self.headers, self.body = status, headers, body


class CallerGone(Exception):
    pass


def as_gateway_error(error: Exception) -> GatewayError:
    if isinstance(error, GatewayError):
        return error
    if outage := outage_behind(error):
        logger.error("A request to the gateway was refused. %s.", outage.heading)
        return GatewayError(503, outage.code, outage.detail)
    logger.error("A request to the gateway failed.", exc_info=error)
    return GatewayError(500, "server_error", "The gateway failed, and the server's log has the cause.")


def may_be_billed(error: Exception) -> bool:
    never_ran = isinstance(error, GatewayError) and error.code in ("upstream_unreachable", "upstream_redirect")
    return not (never_ran or isinstance(error, UpstreamError))


def calls_denied(reason: object) -> GatewayError:
    said = exact_json.dumps(reason or "")[:300]
    return GatewayError(403, "calls_denied", f"The model went on making calls that were denied: {said}")


def unreadable_reply(what: str) -> GatewayError:
    return GatewayError(502, "unreadable_reply", f"{what}, so it was not passed on.")


def session_erased(session_id: str) -> GatewayError:
    return GatewayError(400, "session_erased", f"Session {session_id} has been erased, so it cannot be continued.")
