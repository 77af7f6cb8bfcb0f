"""The form that acknowledges single findings."""

import time
from collections.abc import Iterable

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST

from dashboard.figures.scope import Scope
from dashboard.findings.choosing import choose
from sessions.access.models import Role
from sessions.domain.lenient import printable
from sessions.ingest.storing import record_action
from sessions.web.access.middleware import ProjectRequest, requires

_SECONDS_TO_ACKNOWLEDGE = 20


@requires(Role.OPERATOR)
@require_POST
def acknowledge(request: ProjectRequest) -> HttpResponse:
    note, chosen = request.POST.get("note", "").strip()[:2000], list(_to_acknowledge(request))
    if not chosen and request.POST.keys() & {"finding", "all"}:
        messages.error(request, "Those findings have been acknowledged already, or are gone.")
    elif not (note and chosen):
        messages.error(request, "Choose at least one open finding, and write a note.")
    deadline = time.monotonic() + _SECONDS_TO_ACKNOWLEDGE
    for done, (session, rule, key) in enumerate(chosen if note else (), 1):
        action = {"type": "finding.acknowledged", "rule": rule, "key": key, "note": note}
        record_action(request.project, session, action, by=request.member.actor)
        if done == len(chosen):
            messages.success(request, f"Acknowledged {done:,} finding{pluralize(done)}.")
        elif time.monotonic() > deadline:
            messages.warning(request, f"Acknowledged {done:,} of {len(chosen):,}. Do it again for the rest.")
            break
    return redirect(reverse("findings", args=[request.project.slug], query=request.GET))


def _to_acknowledge(request: ProjectRequest) -> Iterable[tuple[str, str, str]]:
    """Findings are named as the log names them, since a rebuild gives their rows new numbers."""
    columns = ("session__key", "rule", "key")
    rule, newest = printable(request.POST.get("all", "")).partition(" ")[::2]
    if newest.isdecimal() and len(newest) < 19:
        shown, _ = choose(Scope.read(request.project, request.GET)[0], request.GET)
        # Not those that have come since the page was drawn, which nobody has seen.
        return shown.findings().filter(acknowledged_at=None, rule=rule, pk__lte=int(newest)).values_list(*columns)
    names = {printable(name) for name in request.POST.getlist("finding")}
    sessions = {name.partition(" ")[0] for name in names}
    still_open = request.project.findings.filter(acknowledged_at=None, session__key__in=sessions)
    return [row for row in still_open.values_list(*columns) if " ".join(row) in names]
