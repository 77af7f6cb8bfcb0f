from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa.adapter import DefaultMFAAdapter
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from sessions.access.links import invitation_at
from sessions.access.models import User
from sessions.access.people import find_user
from sessions.infrastructure.encryption import decrypt, encrypt


class InvitationOnly(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def pre_login(self, request: HttpRequest, user: User, **login: Any) -> HttpResponse | None:
        """Someone who is deactivated everywhere can sign in only on the way to an invitation of their own.

        They prove who they are as usual, so the link cannot take over the account, and it opens no earlier project.
        """
        if set(user.memberships.values_list("active", flat=True)) == {False}:
            invitation = invitation_at(login.get("redirect_url") or "")
            user.is_active = bool(invitation and find_user(invitation.username) == user)
            user.save(update_fields=["is_active"])
        refusal: HttpResponse | None = super().pre_login(request, user, **login)
        return refusal

    def is_reauthentication_required(self, *, app: str) -> bool:
        """Whether a page asks for the password again.

        Changing a password asks for the old one anyway, and someone with only single sign-on has nothing to give.
        """
        return app != "allauth.account" and bool(self.get_reauthentication_methods(self.request.user))

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("home")


class SealedCodes(DefaultMFAAdapter):
    """Whoever can read the database must not be able to make someone's codes."""

    def encrypt(self, text: str) -> str:
        return encrypt(text)

    def decrypt(self, encrypted_text: str) -> str:
        return decrypt(encrypted_text)
