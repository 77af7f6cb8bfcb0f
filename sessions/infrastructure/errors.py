"""Refusals that are the caller's to fix. Pages, routes and commands all show the message as it is."""

CODES = {
    400: "bad_request",
    401: "unauthenticated",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    503: "unavailable",
}


def error_body(status: int, detail: str, code: str = "") -> dict[str, str]:
    """`detail` is for people and may be reworded. `code` is for programs and does not change."""
    return {"detail": detail, "code": code or CODES.get(status, "server_error" if status >= 500 else CODES[400])}


class Refused(Exception):
    status = 400
    code = ""
    """Set where a program must tell this refusal from others with the same status."""
    retry_after_seconds = 0
    """Set where the same request may succeed later."""


class Forbidden(Refused):
    status = 403


class Conflict(Refused):
    status = 409


class TooLarge(Refused):
    status = 413
