from django import forms
from django.core.validators import URLValidator
from django.http import HttpResponse
from django.shortcuts import redirect

from approvals.models import Webhook
from approvals.webhooks import remove_webhook, set_webhook
from sessions.access.middleware import ProjectRequest, requires
from sessions.access.models import Role
from sessions.rendering import render


class WebhookForm(forms.Form):
    url = forms.CharField(
        label="Your application's address", max_length=2000, validators=[URLValidator(["https", "http"])]
    )


@requires(Role.ADMIN)
def webhook(request: ProjectRequest) -> HttpResponse:
    if "remove" in request.POST:
        remove_webhook(request.project, by=request.member.actor)
        return redirect("decision-webhook", request.project.slug)
    form = WebhookForm(request.POST or None)
    secret = set_webhook(request.project, form.cleaned_data["url"], by=request.member.actor) if form.is_valid() else ""
    context = {"form": form, "secret": secret, "webhook": Webhook.objects.filter(project=request.project).first()}
    return render(request, "approvals/webhook.html", context)
