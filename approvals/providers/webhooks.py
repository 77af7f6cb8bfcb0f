"""Tell an application that cannot wait that a request has been decided."""

import json
import secrets
from base64 import b64encode
from collections.abc import Sequence
from urllib.parse import urlsplit

from django.db import transaction
from django.utils import timezone
from standardwebhooks import Webhook as Signer

from approvals.core.notifying import WEBHOOK, webhook_posts
from approvals.models import ApprovalRequest, Webhook
from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.infrastructure.encryption import decrypt, encrypt
from sessions.infrastructure.errors import Refused
from sessions.log.segments import log_administration
from sessions.outbox.models import Message
from sessions.outbox.sending import Kind, TryAgain, register, send_due

REQUEST_SECONDS = 4


class WebhookPost(Kind):
    name = WEBHOOK
    task = "approvals.tasks.send_notices"
    max_attempts = 10
    first_retry_seconds = 5
    kept = (Message.Status.FAILED,)

    def send(self, message: Message) -> Sequence[Json]:
        if webhook := Webhook.objects.filter(project=message.project).first():
            request = message.project.approval_requests.get(pk=message.subject)
            _post(webhook, request, message.details["status"], message.details["at"])
        return ()


register(WebhookPost())


@transaction.atomic
def set_webhook(project: Project, url: str, *, by: str) -> str:
    """Return the new signing secret, which cannot be had again."""
    secret = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
    Webhook.objects.update_or_create(project=project, defaults={"url": url, "sealed_secret": encrypt(secret)})
    log_administration(project, "webhook.set", by=by, host=urlsplit(url).hostname)
    return secret


@transaction.atomic
def remove_webhook(project: Project, *, by: str) -> None:
    if Webhook.objects.filter(project=project).delete()[0]:
        webhook_posts(project).delete()
        log_administration(project, "webhook.removed", by=by)


def send_due_webhooks() -> None:
    send_due(WebhookPost.task)


def _post(webhook: Webhook, request: ApprovalRequest, status: str, decided_at: str) -> None:
    import httpx2  # Slow to load, and most processes never need it.

    about = {name: getattr(request, name) for name in ("id", "session_id", "call_id", "tool")}
    event = {"type": "approval.decided", "timestamp": decided_at, "data": about | {"status": status}}
    id, body, now = f"{request.id}_{status}", json.dumps(event), timezone.now()
    headers = {"content-type": "application/json", "webhook-id": id, "webhook-timestamp": str(int(now.timestamp()))}
    try:
        headers["webhook-signature"] = Signer(decrypt(webhook.sealed_secret)).sign(id, now, body)
        with httpx2.stream("POST", webhook.url, content=body, headers=headers, timeout=REQUEST_SECONDS) as reply:
            if not reply.is_success:
                raise TryAgain(f"The webhook answered {reply.status_code}.")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise TryAgain(f"The webhook could not be reached ({type(error).__name__}).") from error
    except Refused as unreadable_secret:
        raise TryAgain(str(unreadable_secret)) from unreadable_secret
