from typing import cast

from allauth.account.utils import perform_login
from django.conf import settings
from django.contrib.auth import logout
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from sessions.access import links
from sessions.access.models import Link, User
from sessions.access.people import find_user
from sessions.web.access.forms import AccountForm, PasswordForm, refusals_on
from sessions.web.rendering import render


def full_address(request: HttpRequest, path: str) -> str:
    return f"{settings.WATCHBILL_URL}{path}" if settings.WATCHBILL_URL else request.build_absolute_uri(path)


@login_not_required
def use_link(request: HttpRequest, token: str) -> HttpResponse:
    link = links.find_link(token)
    if link is None:
        return render(request, "access/link.html", {}, 404)
    if link.purpose == Link.Purpose.SIGN_IN:
        return _enter(request, link, links.redeem(link))

    invited = find_user(link.username) if link.purpose == Link.Purpose.INVITATION else None
    if invited and not request.user.is_authenticated:
        return redirect_to_login(request.path)
    if invited and invited != request.user:
        return render(request, "403.html", {"exception": f"This invitation is for {invited}. Sign out first."}, 403)

    # Opening a link changes nothing, because chat tools open links to preview them.
    form_class = Form if invited else PasswordForm if link.username else AccountForm
    form = form_class(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusals_on(form):
            if invited:
                links.join(link, invited)
                return redirect("overview", link.project.slug)
            return _enter(request, link, _submit(link, **form.cleaned_data))
    return render(request, "access/link.html", {"link": link, "form": form, "has_account": bool(invited)})


def _submit(link: Link, password: str, username: str = "") -> User:
    if link.purpose == Link.Purpose.RESET:
        return links.redeem(link, password)
    return links.join_with_new_account(link, link.username or username, password)


def _enter(request: HttpRequest, link: Link, user: User) -> HttpResponse:
    """Sign in through allauth, so that a link does not stand in for a second factor."""
    logout(request)
    return cast(HttpResponse, perform_login(request, user, redirect_url=reverse("overview", args=[link.project.slug])))
