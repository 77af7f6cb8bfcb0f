"""An own price applies only to what has exactly its name, so one that is misspelt would price nothing."""

from sessions.access.models import Project
from sessions.domain.price_lists import listed_name
from sessions.projections.costs.models import Charge


def subjects_in_use(project: Project, kind: str) -> set[str]:
    """Every name under which an own price of this kind would apply to some task so far."""
    if kind in ("function", "mcp"):
        called = {name for calls in project.tasks.exclude(calls={}).values_list("calls", flat=True) for name in calls}
        return called | {"/".join(name.split("/")[:2]) for name in called if name.startswith("mcp/")}
    charged = {*Charge.objects.filter(task__project=project).values_list("subject", flat=True).distinct()}
    names = charged | {*project.tasks.values_list("model", flat=True).distinct()}
    return names | set(map(listed_name, names - {""}))
