"""Recognise a form that is sent again, and keep its first reply for a moment."""

import hashlib
import json
import time
from base64 import urlsafe_b64encode
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Self

from cryptography.fernet import Fernet
from django.db import IntegrityError, transaction
from django.http import HttpRequest
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.crypto import salted_hmac

from dashboard.web.submissions.models import Submission

TOKEN_FIELD = "csrfmiddlewaretoken"
REPLY_KEPT = timedelta(seconds=30)
# Longer than a sign-in lasts, after which the form's token is refused anyway.
SUBMISSION_KEPT = timedelta(days=30)
MAX_WAIT = timedelta(seconds=45)
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    cookies: list[str]
    text: str
    refused: bool


@dataclass(frozen=True)
class Fingerprint:
    """Django masks the CSRF token afresh for each page, so the token names one showing of a form."""

    id: str
    cipher: Fernet

    @classmethod
    def of(cls, request: HttpRequest) -> Self | None:
        if request.method != "POST" or len(request.POST.get(TOKEN_FIELD, "")) != CSRF_TOKEN_LENGTH:
            return None
        sent = json.dumps([request.get_full_path(), sorted(request.POST.lists()), _file_digests(request)])
        name, key = (salted_hmac(f"watchbill.form.{use}", sent, algorithm="sha256").digest() for use in ("id", "key"))
        return cls(name.hex(), Fernet(urlsafe_b64encode(key)))


def _file_digests(request: HttpRequest) -> list[tuple[str, str | None, str]]:
    digests = []
    for field, files in request.FILES.lists():
        for file in files:
            digest = hashlib.sha256()
            for chunk in file.chunks():
                digest.update(chunk)
            file.seek(0)
            digests.append((field, file.name, digest.hexdigest()))
    return digests


def claim(fingerprint: Fingerprint) -> Submission | None:
    """Return None if this request is the one to act, and otherwise the earlier submission."""
    while True:
        try:
            with transaction.atomic():
                Submission.objects.create(id=fingerprint.id)
        except IntegrityError:
            if earlier := wait_for(fingerprint):
                return earlier
        else:
            return None


def wait_for(fingerprint: Fingerprint) -> Submission | None:
    """Return the earlier submission once it has finished or is overdue, or None if there is none that acted."""
    while earlier := Submission.objects.filter(id=fingerprint.id).first():
        if earlier.finished_at or timezone.now() - earlier.started_at > MAX_WAIT:
            return earlier
        time.sleep(POLL_SECONDS)
    return None


def finish(fingerprint: Fingerprint, reply: Reply) -> None:
    sealed = fingerprint.cipher.encrypt(json.dumps(asdict(reply)).encode()).decode()
    Submission.objects.filter(id=fingerprint.id).update(finished_at=timezone.now(), sealed_reply=sealed)


def abandon(fingerprint: Fingerprint) -> None:
    """Make it overdue, so that a repeat neither waits for it nor acts."""
    Submission.objects.filter(id=fingerprint.id).update(started_at=timezone.now() - MAX_WAIT)


def forget(fingerprint: Fingerprint) -> None:
    Submission.objects.filter(id=fingerprint.id).delete()


def recent_reply(fingerprint: Fingerprint, earlier: Submission) -> Reply | None:
    if not (earlier.sealed_reply and earlier.finished_at and timezone.now() - earlier.finished_at < REPLY_KEPT):
        return None
    return Reply(**json.loads(fingerprint.cipher.decrypt(earlier.sealed_reply)))


def delete_old_submissions() -> None:
    now = timezone.now()
    Submission.objects.filter(sealed_reply__isnull=False, finished_at__lt=now - REPLY_KEPT).update(sealed_reply=None)
    Submission.objects.filter(started_at__lt=now - SUBMISSION_KEPT).delete()
