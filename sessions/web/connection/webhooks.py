"""OpenAI's webhooks. One is only a signal to read a session, so a repeat or a wrong order does no harm."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from standardwebhooks import Webhook, WebhookVerificationError

from sessions.connectors.leases import request_read
from sessions.connectors.models import Connection
from sessions.domain.lenient import mapping, text
from sessions.domain.records import SESSION_ID
from sessions.infrastructure.encryption import decrypt
from sessions.infrastructure.errors import error_body


@login_not_required
@csrf_exempt
@require_POST
def receive(request: HttpRequest, slug: str) -> HttpResponse:
    connection = Connection.objects.filter(project__slug=slug).exclude(sealed_webhook_secret="").first()
    try:
        if connection is None:
            raise WebhookVerificationError
        event = mapping(Webhook(decrypt(connection.sealed_webhook_secret)).verify(request.body, dict(request.headers)))
    except (WebhookVerificationError, ValueError, OverflowError):
        return JsonResponse(error_body(401, "The signature is wrong or too old."), status=401)
    session_id = text(mapping(event.get("data")).get("id"))
    if text(event.get("type")).startswith("agent.session.") and SESSION_ID.fullmatch(session_id):
        request_read(connection.project_id, session_id)
    Connection.objects.filter(pk=connection.pk).update(last_webhook_at=timezone.now())
    return JsonResponse({})
