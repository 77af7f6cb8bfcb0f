"""A budget's agent and metadata are matched exactly, so one that is misspelt would cover nothing."""

from sessions.access.models import Project
from sessions.projections.models import Label


def as_written(name: str, value: str) -> str:
    """A filter as the form takes it."""
    return value if name == "agent" else f"{name.removeprefix('metadata.')}={value}"


def recorded_spelling(project: Project, name: str, value: str) -> str | None:
    """The filter as sessions spell it, if they have it only with other capitals."""
    if name == "agent":
        found = set(project.sessions.filter(agent__iexact=value).values_list("agent", flat=True).distinct())
    else:
        key = name.removeprefix("metadata.")
        labels = Label.objects.filter(session__project=project, name__iexact=key, value__iexact=value)
        found = {"=".join(pair) for pair in labels.values_list("name", "value").distinct()}
    return None if as_written(name, value) in found else min(found, default=None)
