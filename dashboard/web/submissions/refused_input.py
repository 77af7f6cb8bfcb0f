"""Carry what was typed in a refused form across the redirect. `static/js/forms.js` puts it back in the form."""

import json
import re
from typing import Any

from django.http import HttpRequest

from sessions.infrastructure.encryption import decrypt, encrypt

SECRET_FIELD = re.compile(r"password|secret|token|(^|[_-])(key|url|code)$")
"""Never kept. A test fails for a password input with any other name."""
_PROSE_FIELDS = ("reason", "note")
_SESSION_KEY = "typed"


def keep_typed(request: HttpRequest) -> None:
    fields = {name: values for name, values in request.POST.lists() if not SECRET_FIELD.search(name)}
    request.session[_SESSION_KEY] = encrypt(json.dumps({"action": request.path, "fields": fields}))


def take_typed(request: HttpRequest) -> dict[str, Any] | None:
    """Return what was typed in a refused form, once.

    `prose` is shown by itself if its form has gone, as when someone else decided the request first.
    """
    if not (sealed := request.session.pop(_SESSION_KEY, None)):
        return None
    typed: dict[str, Any] = json.loads(decrypt(sealed))
    texts = [(name, value) for name, values in typed["fields"].items() for value in values if value.strip()]
    return typed | {"prose": [value for name, value in texts if name in _PROSE_FIELDS or "\n" in value]}
