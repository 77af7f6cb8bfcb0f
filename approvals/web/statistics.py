from datetime import timedelta

from django.http import HttpResponse
from django.utils import timezone

from approvals.core.statistics import by_reviewer, by_rule
from sessions.infrastructure.days import bounds_of_days
from sessions.web.access.middleware import ProjectRequest
from sessions.web.parameters import left_out
from sessions.web.rendering import render

PERIODS = ("7", "30", "90", "365")


def statistics(request: ProjectRequest) -> HttpResponse:
    days = request.GET["days"] if request.GET.get("days") in PERIODS else "30"
    unusable = {"days": [f"Choose one of {', '.join(PERIODS)}."]} if request.GET.get("days", days) != days else {}
    problems = left_out(request.GET, ["days"], errors=unusable)
    # Whole days, as in the list that a reviewer's name opens.
    first = timezone.localdate() - timedelta(days=int(days) - 1)
    since = bounds_of_days(first, None, timezone.get_current_timezone())["gte"]
    tallies = {"rules": by_rule(request.project, since), "reviewers": by_reviewer(request.project, since)}
    context = {"days": days, "first": first, "periods": PERIODS, "problems": problems}
    return render(request, "approvals/statistics.html", context | tallies)
