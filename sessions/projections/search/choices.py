"""The values that a project's sessions have, for filters to offer."""

from typing import Literal

from django.db.models import Model

from sessions.access.models import Project
from sessions.infrastructure import sql
from sessions.projections.models import Label, Session

MAX_CHOICES, MAX_METADATA_KEYS = 200, 100
Column = Literal["agent", "model", "environment_type"]
_SESSIONS, _LABELS = Session._meta.db_table, Label._meta.db_table


def values_in(project: Project, column: Column) -> list[str]:
    """In order."""
    return values_of(Session, project, column)


def values_of(model: type[Model], project: Project, column: str) -> list[str]:
    """The same for any table that has an index which starts with the project and the column."""
    walk = _each_value(model._meta.db_table, column, f"project_id = {project.pk:d}")
    return [value for (value,) in sql.fetch(f"{walk} LIMIT %s", MAX_CHOICES)]


def metadata_keys(project: Project) -> list[str]:
    """In order."""
    walk, used = _each_value(_LABELS, "name", "TRUE"), _used("label.name = found.value")
    return [key for (key,) in sql.fetch(f"{walk} AND {used} LIMIT %s", project.pk, MAX_METADATA_KEYS)]


def metadata_values(project: Project, key: str) -> list[str]:
    """In order."""
    walk, used = _each_value(_LABELS, "value", "name = %s"), _used("label.name = %s AND label.value = found.value")
    return [value for (value,) in sql.fetch(f"{walk} AND {used} LIMIT %s", key, key, key, project.pk, MAX_CHOICES)]


def _used(where: str) -> str:
    """Whether a project has such a label."""
    ours = f"SELECT 1 FROM {_SESSIONS} session WHERE session.id = label.session_id AND project_id = %s"
    return f"(SELECT 1 FROM {_LABELS} label WHERE {where} AND EXISTS ({ours}) LIMIT 1) = 1"


def _each_value(table: str, column: str, where: str) -> str:
    """It steps through an index from each value to the next, where DISTINCT would read every row."""
    after = f"SELECT {column} FROM {table} WHERE {where} AND {column} > {{}} ORDER BY {column} LIMIT 1"
    first, following = after.format("''"), after.format("found.value")
    steps = f"SELECT ({first}) UNION ALL SELECT ({following}) FROM found WHERE found.value IS NOT NULL"
    return f"WITH RECURSIVE found(value) AS ({steps}) SELECT value FROM found WHERE value IS NOT NULL"
