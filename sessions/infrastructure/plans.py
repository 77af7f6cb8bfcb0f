"""Keeping SQLite from a query plan that reads a whole project."""

from django.db import connection
from django.db.models import F, Q
from django.db.models.lookups import Exact


def in_project(project_id: int, path: str = "project") -> Q:
    """A filter for a query that other conditions narrow to a few rows.

    SQLite has no statistics here, so it takes a project to be small and starts from an index of it, even to sort. It
    cannot use an index for a sum.
    """
    return Q(Exact(F(path) + 0, project_id)) if connection.vendor == "sqlite" else Q(**{path: project_id})
