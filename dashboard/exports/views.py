from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_GET, require_POST

from dashboard.exports import storage
from dashboard.exports.jobs import request_report
from dashboard.exports.models import Format
from dashboard.exports.selection import Selection
from sessions.access.models import Role
from sessions.infrastructure.errors import Refused
from sessions.projections.search.filters import REPEATABLE, SessionFilter
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.parameters import left_out
from sessions.web.rendering import render
from sessions.web.sessions.filter_controls import controls

PER_PAGE = 20
_FORMATS = {
    Format.HTML: "One file, to read or print",
    Format.PDF: "The same, in pages",
    Format.CSV: "A zip of tables, for a spreadsheet",
    Format.BUNDLE: "HTML, CSV and the records, to verify offline",
}
_FILTERS = (
    *("q", "agent", "model", "runtime", "environment", "repository", "branch", "metadata", "min_cost", "max_cost"),
    *("started_from", "started_to", "task_from", "task_to", "task_verdict", "verdict"),
)


@requires(Role.AUDITOR)
def reports(request: ProjectRequest) -> HttpResponse:
    """List reports, and ask for one. The session list's own address fills the form in."""
    asked, problem = request.POST if request.method == "POST" else request.GET, ""
    if request.method == "POST":
        try:
            selection = Selection.read(request.project, _without(asked, "csrfmiddlewaretoken", "format"))
            request_report(selection, asked.get("format", ""), by=request.member.actor)
            return redirect("reports", request.project.slug)
        except Refused as refusal:
            problem = str(refusal)
    page = Paginator(request.project.reports.order_by("-created_at"), PER_PAGE).get_page(request.GET.get("page"))
    found = SessionFilter(_without(asked, "csrfmiddlewaretoken", "format"), request.project, request.project.zone)
    unused = left_out(found.data, [*found.filters, "session_id"], REPEATABLE, errors=found.errors)
    labels = {name: value for name, value in found.applied.items() if name.startswith("metadata.") or name == "tz"}
    context = {
        "asked": asked,
        "problem": problem,
        "formats": [(each.value, each.label, about) for each, about in _FORMATS.items()],
        "problems": {} if problem else unused,
        "zone": found.zone,
        "controls": controls(request.project, asked, _FILTERS),
        "other_filters": labels,
        "narrowed": bool(labels) or any(asked.get(name) for name in ("session_id", *_FILTERS)),
        "page": page,
        "reports": [(each, Selection.from_json(request.project, each.scope)) for each in page],
        "busy": any(each.is_unfinished for each in page),
    }
    return render(request, "reports/reports.html", context)


@requires(Role.AUDITOR)
@require_GET
def download_report(request: ProjectRequest, report_id: str) -> HttpResponseBase:
    try:
        return storage.download(get_object_or_404(request.project.reports, pk=report_id), by=request.member.actor)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect("reports", request.project.slug)


@requires(Role.AUDITOR)
@require_POST
def delete_report(request: ProjectRequest, report_id: str) -> HttpResponse:
    storage.delete_report(get_object_or_404(request.project.reports, pk=report_id), by=request.member.actor)
    return redirect("reports", request.project.slug)


def _without(query: QueryDict, *names: str) -> QueryDict:
    rest = query.copy()
    for name in names:
        rest.pop(name, None)
    return rest
