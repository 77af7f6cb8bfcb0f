from django.db import transaction

from sessions.access.models import Project
from sessions.audit.log import log_administration


@transaction.atomic
def create_project(slug: str, name: str, *, by: str) -> Project:
    project = Project(slug=slug, name=name)
    project.full_clean()
    project.save()
    log_administration(project, "project.created", by=by, slug=slug, name=name)
    return project


@transaction.atomic
def rename_project(project: Project, name: str, *, by: str) -> None:
    project.name = name
    project.save(update_fields=["name"])
    log_administration(project, "project.renamed", by=by, name=name)
