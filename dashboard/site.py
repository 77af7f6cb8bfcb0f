"""Pages that belong to the site as a whole."""

from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect

from sessions.access.models import Project
from sessions.errors import error_body
from sessions.rendering import render


def home(request: HttpRequest) -> HttpResponse:
    projects = Project.objects.filter(memberships__user=request.user.pk, memberships__active=True)
    if project := projects.order_by("pk").first():
        return redirect("overview", project.slug)
    return render(request, "403.html", {"exception": "You are not in any project. Ask an admin to invite you."}, 403)


@login_not_required
def health(request: HttpRequest) -> HttpResponse:
    try:
        Project.objects.exists()
    except Error:
        return JsonResponse(error_body(503, "The store cannot be reached."), status=503)
    return JsonResponse({"status": "ok"})


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return render(request, "404.html", {}, 404)
