"""A hold or a session's stream can outlast the key with which it was admitted."""

from dashboard.gateway.admission import Admitted
from dashboard.gateway.errors import GatewayError


def require_unrevoked_key(admitted: Admitted) -> None:
    if not admitted.project.keys.filter(pk=admitted.key.pk, revoked_at=None).exclude(owner__active=False).exists():
        raise GatewayError(401, "invalid_api_key", "This key has been revoked.")
