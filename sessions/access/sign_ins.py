"""Log sign-ins, and changes to how someone signs in, in each project that they belong to."""

from functools import partial
from typing import Any

from allauth.mfa import signals as second_factor
from allauth.socialaccount import signals as identity
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.signals import user_logged_in
from django.db.models import F
from django.http import HttpRequest

from sessions.access.models import User
from sessions.log.segments import log_administration


def log_sign_ins() -> None:
    for signal, receiver in (
        (user_logged_in, partial(_log, "user.signed_in")),
        (second_factor.authenticator_added, partial(_log_factor, "second_factor.added")),
        (second_factor.authenticator_added, _end_other_sign_ins),
        (second_factor.authenticator_removed, partial(_log_factor, "second_factor.removed")),
        (identity.social_account_added, lambda sociallogin, **_: _log("identity.linked", sociallogin.user)),
        (identity.social_account_removed, lambda socialaccount, **_: _log("identity.unlinked", socialaccount.user)),
    ):
        signal.connect(receiver, weak=False)


def _log_factor(action: str, user: User, authenticator: Any, **_: Any) -> None:
    if authenticator.type == "totp":  # Recovery codes come and go with it.
        _log(action, user)


def _end_other_sign_ins(request: HttpRequest, user: User, authenticator: Any, **_: Any) -> None:
    """End the account's other sign-ins.

    They gave no code, and would otherwise pass for sign-ins with a second factor.
    """
    if authenticator.type == "totp":
        User.objects.filter(pk=user.pk).update(sign_in_epoch=F("sign_in_epoch") + 1)
        user.refresh_from_db(fields=["sign_in_epoch"])
        update_session_auth_hash(request, user)


def _log(action: str, user: User, **_: Any) -> None:
    for member in user.memberships.filter(active=True).select_related("project"):
        log_administration(member.project, action, by=member.actor)
