"""One shape for every error of the API, and each route's errors in the OpenAPI document."""

from collections.abc import Callable
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse

from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.infrastructure.errors import error_body

MEANINGS = {
    400: "The body cannot be read, or a value in the request is wrong.",
    401: "The key is missing or revoked.",
    403: "The key may not do this.",
    404: "The project has no such thing.",
    409: "The request conflicts with the resource's current state.",
    413: "The request exceeds a limit.",
    422: "A field is missing or has the wrong type.",
    500: "Watchbill failed. The server's log has the cause.",
    503: "The database is unavailable, full or overloaded. Send the same request again after `Retry-After` seconds.",
}
_BEFORE_ANY_ROUTE = {
    400: "The request cannot be read. Check its Host header, and that it has at most 1,000 parameters.",
    404: "There is no such route.",
    405: "This route does not take that method. The Allow header lists those that it does.",
    500: MEANINGS[500],
}
_ERROR = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}


def errors_as_json(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Give every error under /api/ a JSON body.

    Django and Ninja answer some requests themselves, with a page or plain text.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        status = response.status_code
        if status >= 400 and request.path_info.startswith("/api/") and "json" not in response["Content-Type"]:
            detail = _BEFORE_ANY_ROUTE.get(status) or HTTPStatus(status).phrase
            response.content = exact_json.dumps(error_body(status, detail))
            response["Content-Type"], response["Content-Length"] = "application/json", len(response.content)
        return response

    return middleware


def document_errors(operation: Json) -> None:
    """Add those that follow from what a route takes. It declares any others itself."""
    places, statuses = {each["in"] for each in operation["parameters"]}, {401, 403, 500, 503}
    if "path" in places:
        statuses |= {404}
    if "query" in places:
        statuses |= {400, 422}
    if "requestBody" in operation:
        statuses |= {400, 413, 422}
    responses = {status: {"content": _ERROR} for status in statuses} | operation["responses"]
    operation["responses"] = {
        status: responses[status] | ({"description": MEANINGS[status]} if status in MEANINGS else {})
        for status in sorted(responses)
    }
