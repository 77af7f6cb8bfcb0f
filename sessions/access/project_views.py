from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect

from sessions.access.forms import NewProjectForm, ProjectNameForm, refusals_on
from sessions.access.middleware import ProjectRequest, requires
from sessions.access.models import Role
from sessions.access.people import add_member
from sessions.access.projects import create_project, rename_project
from sessions.rendering import render


@requires(Role.ADMIN)
def project_settings(request: ProjectRequest) -> HttpResponse:
    action, by = request.POST.get("action"), request.member.actor
    renaming = ProjectNameForm(request.POST if action == "rename" else None, initial={"name": request.project.name})
    creating = NewProjectForm(request.POST if action == "create" else None, prefix="new")
    if renaming.is_valid():
        rename_project(request.project, renaming.cleaned_data["name"], by=by)
        return redirect("project-settings", request.project.slug)
    if creating.is_valid():
        with refusals_on(creating), transaction.atomic():
            project = create_project(**creating.cleaned_data, by=by)
            add_member(project, request.member.user, Role.values, by=by)
            return redirect("overview", project.slug)
    return render(request, "access/project.html", {"renaming": renaming, "creating": creating})
