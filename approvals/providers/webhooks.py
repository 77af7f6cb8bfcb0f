"""Tell an application that cannot wait that a request has been decided."""

import json
import secrets
from base64 import b64encode
from datetime import timedelta
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import F
from django.utils import timezone
from standardwebhooks import Webhook as Signer

from approvals.models import ApprovalRequest, Notice, Webhook
from sessions.access.models import Project
from sessions.infrastructure.encryption import decrypt, encrypt
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.live import announce
from sessions.infrastructure.workers import wake_worker
from sessions.log.segments import log_administration

MAX_ATTEMPTS = 10
FIRST_RETRY = timedelta(seconds=5)
REQUEST_SECONDS = 4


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
        Notice.objects.filter(request__project=project).delete()
        log_administration(project, "webhook.removed", by=by)


def notify(request: ApprovalRequest) -> None:
    if request.asker and Webhook.objects.filter(project=request.project_id).exists():
        request.notices.create(status=request.status)
        wake_worker("approvals.tasks.send_notices")


def retry_notices(request: ApprovalRequest) -> None:
    if request.notices.update(attempts=0, due_at=timezone.now(), problem=""):
        wake_worker("approvals.tasks.send_notices")


def send_due_notices() -> None:
    for notice in Notice.objects.filter(due_at__lte=timezone.now()).select_related("request").order_by("pk"):
        row, last = Notice.objects.filter(pk=notice.pk), notice.attempts + 1 >= MAX_ATTEMPTS
        retry_at = None if last else timezone.now() + FIRST_RETRY * 2**notice.attempts
        # If the worker dies in the last attempt, an operator must still be offered another.
        taken = {"due_at": retry_at, "problem": "The last attempt did not finish." if last else notice.problem}
        if not row.filter(attempts=notice.attempts).update(attempts=F("attempts") + 1, **taken):
            continue
        if problem := _send(notice):
            row.update(problem=problem)
        else:
            row.delete()
        announce(notice.request.project_id, "errands", f"approval/{notice.request_id}")


def _send(notice: Notice) -> str:
    """Return what went wrong, if anything did."""
    import httpx2  # Slow to load, and most processes never need it.

    webhook = Webhook.objects.filter(project=notice.request.project_id).first()
    if webhook is None:
        return ""
    about = {name: getattr(notice.request, name) for name in ("id", "session_id", "call_id", "tool")}
    event = {"type": "approval.decided", "timestamp": notice.at.isoformat(), "data": about | {"status": notice.status}}
    id, body, now = f"{notice.request_id}_{notice.status}", json.dumps(event), timezone.now()
    headers = {"content-type": "application/json", "webhook-id": id, "webhook-timestamp": str(int(now.timestamp()))}
    try:
        headers["webhook-signature"] = Signer(decrypt(webhook.sealed_secret)).sign(id, now, body)
        with httpx2.stream("POST", webhook.url, content=body, headers=headers, timeout=REQUEST_SECONDS) as reply:
            return "" if reply.is_success else f"The webhook answered {reply.status_code}."
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"The webhook could not be reached ({type(error).__name__})."
    except Refused as unreadable_secret:
        return str(unreadable_secret)
