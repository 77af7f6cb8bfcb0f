"""Let a form act once. A repeat gets the first reply, cookies and all, since a browser drops that of a double click.

`remember_replies` is outside the middleware that sets cookies, and `ActOnce` is inside the checks of who may post.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.db import DatabaseError, InterfaceError, connection
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect

from dashboard.web.submissions import store
from dashboard.web.submissions.refused_input import keep_typed
from dashboard.web.submissions.store import Fingerprint, Reply
from sessions.web.rendering import render

GetResponse = Callable[[HttpRequest], HttpResponse]

ALREADY_SENT = "That form was already sent, so nothing was done again."
OUTCOME_UNKNOWN = "That form was already sent, and has not finished. Check whether it worked before you send it again."
GONE = "Nothing was done, because that is no longer there. It may have been removed in another tab, or by someone else."
_WRITE = re.compile(r"\s*(INSERT|UPDATE|DELETE|WITH)\b", re.IGNORECASE)


@dataclass
class Handling:
    """What the two middlewares know of one request."""

    fingerprint: Fingerprint | None = None
    claimed: bool = False
    wrote: bool = False
    refused: bool = False
    replayed_cookies: list[str] = field(default_factory=list)

    def note_writes(self, execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        self.wrote |= bool(_WRITE.match(sql))
        return execute(sql, *rest)


def remember_replies(get_response: GetResponse) -> GetResponse:
    def middleware(request: HttpRequest) -> HttpResponse:
        handling = vars(request)["handling"] = Handling()
        response = get_response(request)
        for cookie in handling.replayed_cookies:
            response.cookies.load(cookie)
        if handling.claimed and handling.fingerprint:
            # The work is done, and its reply must get out. The claim that is left behind still stops a repeat.
            with suppress(DatabaseError, InterfaceError):
                _store_reply(handling, handling.fingerprint, response)
        return response

    return middleware


def _store_reply(handling: Handling, fingerprint: Fingerprint, response: HttpResponse) -> None:
    # A preview, a form with mistakes and a download can all be asked for again.
    if not handling.wrote or response.streaming or response.has_header("Content-Disposition"):
        store.forget(fingerprint)
    elif response.status_code >= 500:
        store.abandon(fingerprint)
    else:
        cookies = [morsel.OutputString() for morsel in response.cookies.values()]
        reply = Reply(response.status_code, dict(response.items()), cookies, response.text, handling.refused)
        store.finish(fingerprint, reply)


class ActOnce:
    def __init__(self, get_response: GetResponse) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.method != "POST" or request.path_info.startswith(("/api/", "/v1/", "/webhooks/")):
            return self.get_response(request)
        handling, unread = _handling(request), len(_pending_messages(request))
        with connection.execute_wrapper(handling.note_writes):
            response = self.get_response(request)
        if not handling.fingerprint and response.get("Location", "").startswith(reverse("account_login")):
            return _signed_out(request) or response
        if not (handling.claimed and hasattr(request, "project")):
            return response
        if response.status_code == 404:
            response = _back(request, messages.ERROR, GONE)
        said = _pending_messages(request)[unread:]
        handling.refused = response.status_code == 302 and any(each.level >= messages.WARNING for each in said)
        if handling.refused:
            keep_typed(request)
        return response

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        if getattr(view, "csrf_exempt", False) or not (fingerprint := Fingerprint.of(request)):
            return None
        handling = _handling(request)
        handling.fingerprint = fingerprint
        if not (earlier := store.claim(fingerprint)):
            handling.claimed, handling.wrote = True, False
            return None
        if reply := store.recent_reply(fingerprint, earlier):
            return _replay(request, reply)
        if earlier.finished_at:
            return _back(request, messages.WARNING, ALREADY_SENT)
        keep_typed(request)
        return _back(request, messages.WARNING, OUTCOME_UNKNOWN)


def form_expired(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Answer a failed CSRF check. Signing in changes the token, under a double click or another tab."""
    return _earlier_redirect(request) or render(request, "403_csrf.html", {"form_page": _referring_page(request)}, 403)


def _signed_out(request: HttpRequest) -> HttpResponse | None:
    """Come back to the form's page after signing in, since the address that it posts to may have no page."""
    return _earlier_redirect(request) or (redirect_to_login(page) if (page := _referring_page(request)) else None)


def _earlier_redirect(request: HttpRequest) -> HttpResponse | None:
    """Replay the redirect of a first submission that changed the sign-in. Its repeat is never given a page."""
    fingerprint = Fingerprint.of(request)
    earlier = store.wait_for(fingerprint) if fingerprint else None
    reply = store.recent_reply(fingerprint, earlier) if fingerprint and earlier else None
    return _replay(request, reply) if reply and reply.status == 302 and not reply.refused else None


def _replay(request: HttpRequest, reply: Reply) -> HttpResponse:
    _handling(request).replayed_cookies = reply.cookies
    if reply.refused:
        keep_typed(request)
    return HttpResponse(reply.text, status=reply.status, headers=reply.headers)


def _back(request: HttpRequest, level: int, message: str) -> HttpResponse:
    messages.add_message(request, level, message)
    page = _referring_page(request) or reverse("home")
    return HttpResponseClientRedirect(page) if "HX-Request" in request.headers else HttpResponseRedirect(page)


def _referring_page(request: HttpRequest) -> str:
    referrer = request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(referrer, request.get_host()):
        return ""
    parts = urlsplit(referrer)
    return parts._replace(scheme="", netloc="", path="/" + parts.path.lstrip("/\\")).geturl()


def _pending_messages(request: HttpRequest) -> list[Any]:
    storage: Any = messages.get_messages(request)
    used, pending = storage.used, list(storage)
    storage.used = used  # Reading them would otherwise take them from the next page.
    return pending


def _handling(request: HttpRequest) -> Handling:
    handling: Handling = vars(request)["handling"]
    return handling
