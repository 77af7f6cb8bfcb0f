from django.core.paginator import Paginator
from django.http import HttpResponse
from django.utils import timezone

from sessions.domain.excerpts import excerpt
from sessions.domain.rows import Verdict
from sessions.domain.words import phrases_to_show
from sessions.projections.search.filters import ORDERS, SessionFilter
from sessions.projections.search.matches import best_matches
from sessions.web.access.middleware import ProjectRequest
from sessions.web.rendering import render

PAGE_SIZE = 50
MAX_CHOICES = 200
_TUCKED_AWAY = ("environment", "metadata", "from", "to", "min_cost", "max_cost")


def sessions(request: ProjectRequest) -> HttpResponse:
    found = SessionFilter(request.GET, request.project, timezone.get_current_timezone())
    page = Paginator(found.qs.defer("packed_state").order_by(*found.order), PAGE_SIZE).get_page(request.GET.get("page"))
    query = found.form.cleaned_data.get("q") or ""
    matches = best_matches([session.pk for session in page], query)
    excerpts = {pk: excerpt(match.text, phrases_to_show(query)) for pk, match in matches.items()}
    context = {
        "filter": found,
        "query": query,
        "page": page,
        "rows": [(session, excerpts.get(session.pk)) for session in page],
        "filtered": any(value for name, value in found.data.items() if name not in ("sort", "page")),
    }
    if request.htmx:
        return render(request, "sessions/list.html#results", context)

    def seen(column: str, chosen: str) -> list[str]:
        values = request.project.sessions.exclude(**{column: ""}).values_list(column, flat=True).distinct()
        return sorted({*values.order_by(column)[:MAX_CHOICES], found.data.get(chosen) or ""} - {""})

    context |= {
        "verdicts": Verdict.choices(),
        "orders": ORDERS,
        "agents": seen("agent", "agent"),
        "models": seen("model", "model"),
        "environments": seen("environment_type", "environment"),
        "labels": [(name, value) for name, value in found.data.items() if name.startswith("metadata.") and value],
        "more_open": any(found.data.get(name) for name in _TUCKED_AWAY),
    }
    return render(request, "sessions/list.html", context)
