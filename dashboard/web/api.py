"""The HTTP API: its routers, and how it reads JSON and reports errors."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import RequestDataTooBig
from django.http import Http404, HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.parser import Parser
from ninja.renderers import BaseRenderer

from approvals.web.api import router as approvals
from dashboard.as_code.api import router as configuration
from dashboard.config.outages import outage_behind
from dashboard.costs.api import router as costs
from dashboard.costs.statements.api import router as statements
from dashboard.exports.api import router as audit_reports
from dashboard.findings.api import router as findings
from dashboard.health.api import router as health
from dashboard.operations.metrics import router as metrics
from dashboard.tools.api import router as tools
from dashboard.web.api_docs import Swagger
from dashboard.web.api_errors import document_errors
from sessions.access.keys import find_key
from sessions.domain import exact_json, limits
from sessions.infrastructure.errors import Refused, error_body
from sessions.web.importing.events_api import router as events
from sessions.web.importing.reports_api import router as reports
from sessions.web.parameters import ignored_in
from sessions.web.sessions.api import router as sessions


class ExactParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        body = exact_json.loads(request.body.decode("utf-8-sig"))
        if not isinstance(body, dict):
            raise ValueError("it is not a JSON object")
        if exact_json.depth(body) > limits.NESTING:
            raise ValueError(f"it is nested more than {limits.NESTING} levels deep")
        return body


class ExactRenderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> str:
        return exact_json.dumps(data)


class Api(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(**options)
        for methods in schema["paths"].values():
            for operation in methods.values():
                document_errors(operation)
        return schema

    def create_response(self, request: HttpRequest, data: Any, **options: Any) -> HttpResponse:
        if request.GET and isinstance(data, dict) and (match := request.resolver_match):
            path = "/" + match.route.replace("<", "{").replace(">", "}")
            types = self._parameters.get((path, str(request.method).lower()), {})
            if ignored := ignored_in(request.GET, types, [name for name in types if types[name] == "array"]):
                data = data | {"ignored": ignored}
        return super().create_response(request, data, **options)

    @cached_property
    def _parameters(self) -> dict[tuple[str, str], dict[str, str | None]]:
        """By path and method, the type of each query parameter. They are the reference's, so the two cannot differ."""
        return {
            (path, method): {
                each["name"]: each["schema"].get("type") for each in operation["parameters"] if each["in"] == "query"
            }
            for path, methods in self.get_openapi_schema()["paths"].items()
            for method, operation in methods.items()
        }


def _signed_in_or_key(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        if request.user.is_authenticated or find_key(request.headers.get("Authorization", "").removeprefix("Bearer ")):
            return view(request, **kwargs)
        if "text/html" in request.headers.get("Accept", ""):
            return redirect_to_login(request.path)
        return _unauthenticated(request, None)

    return guarded


api = Api(
    title="Watchbill",
    version="1",
    description="The key decides the project. Money is a decimal string in USD, and an estimate. "
    "A reply lists under `ignored` any query parameters that had no effect.",
    urls_namespace="api",
    docs=Swagger(settings={"validatorUrl": None}),
    docs_decorator=_signed_in_or_key,
    parser=ExactParser(),
    renderer=ExactRenderer(),
)
for router in (
    events,
    reports,
    sessions,
    health,
    costs,
    statements,
    findings,
    tools,
    approvals,
    audit_reports,
    metrics,
    configuration,
):
    api.add_router("", router)


def _error(request: HttpRequest, status: int, detail: str, code: str = "") -> HttpResponse:
    return api.create_response(request, error_body(status, detail, code), status=status)


@api.exception_handler(AuthenticationError)
def _unauthenticated(request: HttpRequest, _: object) -> HttpResponse:
    response = _error(request, 401, "Send a valid API key as `Authorization: Bearer KEY`.")
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(Refused)
def _refused(request: HttpRequest, error: Refused) -> HttpResponse:
    response = _error(request, error.status, str(error), error.code)
    if error.retry_after_seconds:
        response["Retry-After"] = str(error.retry_after_seconds)
    return response


@api.exception_handler(Http404)
def _not_found(request: HttpRequest, _: Http404) -> HttpResponse:
    return _error(request, 404, "This project has nothing with that id.")


@api.exception_handler(RequestDataTooBig)
def _too_large(request: HttpRequest, _: RequestDataTooBig) -> HttpResponse:
    return _error(request, 413, f"The request is larger than {limits.RECORD_BYTES // limits.MIB} MiB.")


@api.exception_handler(HttpError)
def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    if isinstance(error.__cause__, RequestDataTooBig):
        return _too_large(request, error.__cause__)
    return _error(request, error.status_code, f"{error}: {error.__cause__}." if error.__cause__ else str(error))


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return _error(request, 422, " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors))


@api.exception_handler(Exception)
def _failed(request: HttpRequest, error: Exception) -> HttpResponse:
    if outage := outage_behind(error):
        return outage.as_json()
    raise error
