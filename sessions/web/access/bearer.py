from django.http import HttpRequest
from ninja.security import HttpBearer

from sessions.access.keys import find_key
from sessions.access.models import ApiKey, Role, Scope
from sessions.access.second_factor import NEEDED, has_second_factor
from sessions.infrastructure.errors import Forbidden
from sessions.projections.backlog import project_posted

_OF_AGENTS = (Scope.INGEST, Scope.ASK, Scope.GATEWAY)
"""These act in nobody's name, so they go on working while a key's owner sets up a second factor."""


class KeyRequest(HttpRequest):
    """What an API route receives."""

    auth: ApiKey


class BearerKey(HttpBearer):
    def __init__(self, scopes: tuple[Scope, ...], *, reads: bool = True) -> None:
        super().__init__()
        self.scopes, self.reads = scopes, reads

    def authenticate(self, request: HttpRequest, token: str) -> ApiKey | None:
        key = find_key(token)
        if key and not any(scope in key.scopes for scope in self.scopes):
            raise Forbidden(f"This needs a key with the {' or '.join(self.scopes)} scope.")
        if key and key.owner_id and not any(scope in key.scopes for scope in self.scopes if scope in _OF_AGENTS):
            _require_second_factor(key)
        if key and self.reads:
            project_posted(key.project)
        return key


sending_key = BearerKey((Scope.INGEST,), reads=False)
"""For the routes that only append records."""


def _require_second_factor(key: ApiKey) -> None:
    if key.project.requires_second_factor and key.owner and not has_second_factor(key.owner):
        raise Forbidden(f"This key's owner has no second factor. {NEEDED}")


def key_with(*any_of: Scope) -> BearerKey:
    return BearerKey(any_of)


def operator_of(request: KeyRequest) -> str:
    """Return the key's owner, as the log names them. An agent's own key has none, so it cannot pass for a person."""
    if not ((owner := request.auth.owner) and owner.has(Role.OPERATOR)):
        raise Forbidden("This needs a key whose owner is an operator. Make one with `watchbill key add --user`.")
    _require_second_factor(request.auth)
    return owner.actor
