"""OpenID Connect. An identity is linked by invitation or by someone signed in, never by a matching name or email."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from sessions.access import links
from sessions.access.people import create_user, find_user
from sessions.infrastructure.errors import Refused
from sessions.web.rendering import render

logger = logging.getLogger(__name__)


class InvitedOrLinked(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        if sociallogin.is_existing or sociallogin.state.get("process") != "login":
            return
        invitation = links.invitation_at(sociallogin.state.get("next", ""))
        if invitation and not find_user(invitation.username):
            try:
                with transaction.atomic():
                    user = links.join(invitation, create_user(invitation.username, password=None))
                    sociallogin.connect(request, user)
            except Refused as refusal:
                raise ImmediateHttpResponse(render(request, "403.html", {"exception": str(refusal)}, 403)) from None
            sociallogin.state["next"] = reverse("overview", args=[invitation.project.slug])

    def get_connect_redirect_url(self, request: HttpRequest, socialaccount: object) -> str:
        return reverse("mfa_index")

    def on_authentication_error(self, *_: Any, exception: Exception | None = None, **__: Any) -> None:
        if exception:
            logger.warning("Single sign-on failed.", exc_info=exception)


def outlasting_provider(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Show an error page if the provider cannot be reached.

    allauth reads the provider's configuration outside its own handling of errors.
    """

    @wraps(view)
    def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        try:
            return view(request, **kwargs)
        except OSError:
            logger.warning("The configuration at WATCHBILL_OIDC_ISSUER could not be read.", exc_info=True)
            return render(request, "socialaccount/authentication_error.html", {}, 502)

    return guarded
