from datetime import timedelta

from django.http import HttpResponse
from django.utils import timezone

from approvals.core.statistics import by_reviewer, by_rule
from sessions.web.access.middleware import ProjectRequest
from sessions.web.parameters import left_out
from sessions.web.rendering import render

PERIODS = ("7", "30", "90", "365")


def statistics(request: ProjectRequest) -> HttpResponse:
    days = request.GET["days"] if request.GET.get("days") in PERIODS else "30"
    unusable = {"days": [f"Choose one of {', '.join(PERIODS)}."]} if request.GET.get("days", days) != days else {}
    problems = left_out(request.GET, ["days"], errors=unusable)
    since = timezone.now() - timedelta(days=int(days))
    tallies = {"rules": by_rule(request.project, since), "reviewers": by_reviewer(request.project, since)}
    return render(
        request, "approvals/statistics.html", {"days": days, "periods": PERIODS, "problems": problems, **tallies}
    )
