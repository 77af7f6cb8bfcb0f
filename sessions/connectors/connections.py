"""Connecting a project to OpenAI, and disconnecting it."""

import asyncio
from base64 import b64decode
from datetime import UTC, date, datetime, time
from urllib.parse import urlsplit

from django.db import transaction
from django.utils import timezone

from sessions.access.models import Project
from sessions.connectors.leases import request_missing_traces
from sessions.connectors.models import Connection
from sessions.connectors.remote import Remote, RemoteError
from sessions.infrastructure.encryption import decrypt, encrypt
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.live import announce
from sessions.log.segments import log_administration

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def connect(project: Project, key: str, base_url: str, since: date | None, *, by: str) -> Connection:
    """Test the key, then keep it. Connecting again replaces the key, and reads nothing twice."""
    key, base_url = key.strip(), base_url.strip().rstrip("/")
    try_key(base_url, key)
    start = since and datetime.combine(since, time(), UTC)
    with transaction.atomic():
        # A new row, so that every follower drops the old key.
        earlier = project.connections.filter(upstream="")
        webhook_secret = earlier.values_list("sealed_webhook_secret", flat=True).first()
        earlier.delete()
        connection = Connection.objects.create(
            project=project,
            base_url=base_url,
            sealed_key=encrypt(key),
            since=start,
            sealed_webhook_secret=webhook_secret or "",
        )
        project.watches.exclude(problem="").update(due_at=timezone.now())
        request_missing_traces(project.pk)
        log_administration(project, "connection.made", by=by, base_url=base_url, since=since and since.isoformat())
        announce(project.pk, "capture")
    return connection


def require_safe_for_key(base_url: str, key: str) -> None:
    try:
        address = urlsplit(base_url)
        _ = address.port
    except ValueError:
        address = urlsplit("")
    if not address.hostname or address.username or address.query or address.scheme not in ("http", "https"):
        raise Refused("The base URL must be a plain address, such as https://api.openai.com/v1.")
    if address.scheme == "http" and address.hostname not in _LOOPBACK:
        raise Refused("The base URL must use https, or the key would travel unencrypted.")
    if not (key and key.isascii() and key.isprintable()):
        raise Refused("That is not an API key.")


def try_key(base_url: str, key: str) -> None:
    require_safe_for_key(base_url, key)

    async def list_one() -> object:
        async with Remote(base_url, key) as remote:
            return (await remote.call(remote.sessions.list, limit=1, attempts=1, timeout=20)).body.get("object")

    try:
        answered_with = asyncio.run(list_one())
    except RemoteError as error:
        advice = " The key must be valid, and have the api.agents.read scope." if error.status in (401, 403) else ""
        raise Refused(f"The project's sessions could not be listed. {error}{advice}") from None
    if answered_with != "list":
        raise Refused("That address answers, but not as the Agents API does.")


@transaction.atomic
def set_webhook_secret(connection: Connection, secret: str, *, by: str) -> None:
    try:
        usable = bool(b64decode(secret.removeprefix("whsec_") + "=="))
    except ValueError:
        usable = False
    if not usable:
        raise Refused("That is not a webhook secret. OpenAI's start with whsec_.")
    Connection.objects.filter(pk=connection.pk).update(sealed_webhook_secret=encrypt(secret))
    log_administration(connection.project, "connection.webhook_secret_set", by=by)


@transaction.atomic
def disconnect(connection: Connection, *, by: str) -> None:
    """Forget the key. Everything that was captured stays."""
    log_administration(connection.project, "connection.removed", by=by)
    announce(connection.project_id, "capture")
    connection.delete()


def remote_for(connection: Connection) -> Remote:
    remote = Remote(connection.base_url, decrypt(connection.sealed_key))
    remote.paused_until = connection.paused_until
    return remote


def share_pause(connection: Connection, remote: Remote) -> None:
    """Exchange a rate limit's pause with the database.

    A rate limit is on the key, so what one process is told binds the others.
    """
    if remote.paused_until > connection.paused_until:
        earlier = Connection.objects.filter(pk=connection.pk, paused_until__lt=remote.paused_until)
        earlier.update(paused_until=remote.paused_until)
    remote.paused_until = connection.paused_until = max(remote.paused_until, connection.paused_until)
