"""The names that a project's tasks were charged under. An own price applies only to what has exactly its name."""

from django.db.models import Count, Min

from dashboard.figures.rollups import charge_parts, task_parts
from dashboard.figures.scope import Scope
from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.price_lists import listed_name
from sessions.domain.prices import ChargeKind
from sessions.projections.costs.models import Charge


def subjects_in_use(project: Project, kind: str) -> set[str]:
    """Every name under which an own price of this kind would apply to some task so far."""
    if kind in ("function", "mcp"):
        called = {name for calls in project.tasks.exclude(calls={}).values_list("calls", flat=True) for name in calls}
        return called | {"/".join(name.split("/")[:2]) for name in called if name.startswith("mcp/")}
    names = _charged(project) | _models_of_tasks(project)
    return names | set(map(listed_name, names - {""}))


def models_in_use(project: Project) -> set[str]:
    """As the price lists name them."""
    return set(map(listed_name, _charged(project, kind=ChargeKind.TOKENS) | _models_of_tasks(project)))


def unpriced_models(project: Project) -> list[Json]:
    """Each model and tier with how many tasks have no price, and since when. The commonest comes first."""
    if not (models := _charged(project, kind=ChargeKind.TOKENS, has_rate=False) - {""}):
        return []
    charges = Charge.objects.filter(task__project=project, kind=ChargeKind.TOKENS, subject__in=models, rate=None)
    groups = charges.values("subject", "task__tier")
    counted = groups.annotate(tasks=Count("task", distinct=True), since=Min("task__dated_at"))
    return [dict(each) for each in counted.order_by("-tasks")]


def _charged(project: Project, **where: object) -> set[str]:
    parts = charge_parts(_all_time(project))
    return {name for part in parts for name in part.filter(**where).values_list("subject", flat=True).distinct()}


def _models_of_tasks(project: Project) -> set[str]:
    parts = task_parts(_all_time(project), "model")
    return {name for part in parts for name in part.values_list("model", flat=True).distinct()}


def _all_time(project: Project) -> Scope:
    return Scope(project, None, None, project.zone)
