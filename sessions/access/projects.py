from django.db import transaction

from sessions.access.guard import guard, lock_project
from sessions.access.models import Project
from sessions.log.segments import log_administration


@transaction.atomic
def create_project(slug: str, name: str, *, by: str) -> Project:
    project = Project(slug=slug, name=name)
    project.full_clean()
    project.save()
    log_administration(project, "project.created", by=by, slug=slug, name=name)
    return project


@transaction.atomic
def change_project(project: Project, *, by: str, **settings: object) -> None:
    lock_project(project)
    if settings.keys() & {"second_admin", "requires_second_factor"}:
        guard(project)
    vars(project).update(settings)
    project.save(update_fields=list(settings))
    log_administration(project, "project.changed", by=by, **settings)
