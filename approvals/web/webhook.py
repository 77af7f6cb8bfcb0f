from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from approvals.models import Webhook
from approvals.providers.webhooks import remove_webhook, set_webhook
from sessions.access.models import Role
from sessions.outbox.plain_webhooks import is_web_address
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render


class WebhookForm(forms.Form):
    url = forms.CharField(label="Your application's address", max_length=2000)

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        if is_web_address(url):
            return url
        raise forms.ValidationError("Write a full address, such as https://app.example.com/decided.")


@requires(Role.ADMIN)
def webhook(request: ProjectRequest) -> HttpResponse:
    if "remove" in request.POST:
        remove_webhook(request.project, by=request.member.actor)
        return redirect("decision-webhook", request.project.slug)
    form, secret = WebhookForm(request.POST or None), ""
    if form.is_valid():
        form, secret = WebhookForm(), set_webhook(request.project, form.cleaned_data["url"], by=request.member.actor)
    context = {"form": form, "secret": secret, "webhook": Webhook.objects.filter(project=request.project).first()}
    return render(request, "approvals/webhook.html", context)
