import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from django.http import HttpResponse
from ninja import Field, Router, Schema, Status

from dashboard.as_code.applying import apply_configuration, export_configuration
from dashboard.as_code.document import MAX_BYTES, decode
from dashboard.as_code.outcome import Result
from sessions.access.models import Project, Role, Scope
from sessions.infrastructure.errors import Forbidden, Refused
from sessions.web.access.bearer import KeyRequest, key_with
from sessions.web.sessions.shapes import Error

router = Router(tags=["Configuration"])

# As JSON, a character of the file can take six bytes.
_MAX_BODY_BYTES = 8 * MAX_BYTES
_YAML = {"application/yaml": {"schema": {"type": "object"}}}


class ConfigurationOutcome(Schema):
    status: str = Field(description=", ".join(Result))
    difference: str
    effects: list[str] = Field(description="What follows from the difference, such as a repricing")
    warnings: list[str]
    change_id: int | None = Field(description="Of the change that waits for a second admin")
    change_url: str | None


@router.get(
    "/config",
    auth=key_with(Scope.CONFIGURE),
    openapi_extra={"responses": {200: {"description": "OK", "content": _YAML}}},
)
def get_config(request: KeyRequest) -> HttpResponse:
    """The project's policy, groups, budgets, prices and alert routes, with no secret."""
    exported = export_configuration(_administered(request))
    return HttpResponse(exported, content_type="application/yaml; charset=utf-8")


@router.put(
    "/config",
    auth=key_with(Scope.CONFIGURE),
    response={200: ConfigurationOutcome, 202: ConfigurationOutcome, 409: Error},
    openapi_extra={"requestBody": {"required": True, "content": _YAML}},
)
def put_config(request: KeyRequest, check: bool = False) -> Any:
    """Make the project match the file, wholly or not at all. With `check`, only say what would change.

    The reply is 202 if the change waits for a second admin. To give the addresses of alerts, send JSON instead:
    `{"yaml": THE FILE, "secrets": {VARIABLE: VALUE}}`.
    """
    project = _administered(request)
    source, secrets = _file_and_secrets(request.read(_MAX_BODY_BYTES))
    outcome = apply_configuration(project, source, secrets, by=request.auth, check=check)
    return Status(202 if outcome.status == Result.WAITING else 200, asdict(outcome))


def _administered(request: KeyRequest) -> Project:
    if not ((owner := request.auth.owner) and owner.has(Role.ADMIN)):
        raise Forbidden("This needs a key whose owner is an admin, and this key's owner no longer is.")
    return request.auth.project


def _file_and_secrets(body: bytes) -> tuple[str, dict[str, str]]:
    """Split a body into the file and its secrets. Any other JSON is YAML too, and is read as the file."""
    sent = None
    with suppress(ValueError, RecursionError):
        sent = json.loads(body)
    if not (isinstance(sent, dict) and "yaml" in sent):
        return decode(body), {}
    source, secrets = sent.pop("yaml"), sent.pop("secrets", {})
    if sent or not isinstance(secrets, dict) or not all(isinstance(each, str) for each in (source, *secrets.values())):
        raise Refused('Send the file as it is, or as {"yaml": TEXT, "secrets": {VARIABLE: TEXT}} with no other field.')
    return decode(source.encode(errors="surrogatepass")), secrets
