from collections.abc import Iterator
from itertools import groupby

from django.core.paginator import Paginator
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.http import HttpResponse

from sessions.domain.findings.skills import skills_of_turn
from sessions.domain.lenient import printable
from sessions.projections.findings.models import SkillUse
from sessions.projections.findings.skill_figures import Outcomes, Version, versions_in
from sessions.web.access.middleware import ProjectRequest
from sessions.web.display import cost, duration
from sessions.web.parameters import left_out
from sessions.web.rendering import render

PAGE_SIZE = 50
FEW_TASKS = 20
_NONE = "\N{EN DASH}"


def skills(request: ProjectRequest) -> HttpResponse:
    """Show all skills, or one. A skill is named in the query, since its name can hold anything."""
    uses = SkillUse.objects.filter(Exists(request.project.tasks.filter(pk=OuterRef("task"))))
    if name := printable(request.GET.get("skill", "")):
        return _one_skill(request, name, uses.filter(name=name))
    names = uses.order_by("name").values_list("name", flat=True).distinct()
    page = Paginator(names, PAGE_SIZE).get_page(request.GET.get("page"))
    versions = versions_in(uses.filter(name__in=list(page)))
    listed = [(name, list(each)) for name, each in groupby(versions, key=lambda version: version.name)]
    problems = left_out(request.GET, ["skill"])
    return render(request, "sessions/skills.html", {"skills": listed, "page": page, "problems": problems})


def _one_skill(request: ProjectRequest, name: str, uses: QuerySet[SkillUse]) -> HttpResponse:
    versions = versions_in(uses)
    known = {each.version: each for each in versions if each.version}
    listed = uses.select_related("task__session__project").defer("task__session__packed_state")
    if version := printable(request.GET.get("version", "")):
        listed = listed.filter(version="" if version == "unknown" else version)
    if (use := request.GET.get("use")) in ("used", "unused"):
        listed = listed.filter(used=use == "used")
    unusable = {} if use in (None, "", "used", "unused") else {"use": ["Choose used or unused."]}
    by_agent = uses.values_list("task__session__agent").annotate(
        mounts=Count("pk", filter=Q(mounted=True)), uses=Count("pk", filter=Q(used=True))
    )
    context: dict[str, object] = {
        "name": name,
        "versions": versions,
        "problems": left_out(request.GET, ["skill", "version", "use", "a", "b"], errors=unusable),
        "agents": by_agent.order_by("-mounts", "task__session__agent")[:PAGE_SIZE],
        "page": Paginator(listed.order_by("-task__dated_at", "pk"), PAGE_SIZE).get_page(request.GET.get("page")),
    }
    if len(known) > 1:
        newest, previous = list(known.values())[:2]
        first, second = known.get(request.GET.get("a", ""), previous), known.get(request.GET.get("b", ""), newest)
        context |= {
            "comparable": list(known),
            "sides": [("a", first, _description(uses, first)), ("b", second, _description(uses, second))],
            "comparison": list(_comparison(first, second)),
            "few": min(first.mounted, second.mounted) < FEW_TASKS,
        }
    return render(request, "sessions/skill.html", context, status=200 if versions else 404)


def _description(uses: QuerySet[SkillUse], version: Version) -> str:
    use = uses.filter(version=version.version).select_related("task__session").order_by("task__dated_at").last()
    turns = use.task.session.turns.filter(task_key=use.task.key) if use else ()
    mounted = (skill for turn in turns for skill in skills_of_turn(turn.session.row, turn.row))
    return next((each.description for each in mounted if each[:2] == (version.name, version.version)), "")


def _comparison(first: Version, second: Version) -> Iterator[tuple[str, str, str, str]]:
    yield "Tasks with it mounted", f"{first.mounted:,}", f"{second.mounted:,}", ""
    yield "Tasks that used it (inferred)", f"{first.used.tasks:,}", f"{second.used.tasks:,}", ""
    yield _rates("Share that used it", first.used_percent, second.used_percent)
    yield _rates("Completed, when used", first.used.completed_percent, second.used.completed_percent)
    yield _rates("Completed, when not used", first.unused.completed_percent, second.unused.completed_percent)
    before, after = first.used.mean_seconds, second.used.mean_seconds
    yield "Mean duration, when used", duration(before) or _NONE, duration(after) or _NONE, _growth(before, after)
    spent = [float(each.used.total_cost) if each.used.cost_complete else None for each in (first, second)]
    yield "Mean cost, when used", _cost(first.used), _cost(second.used), _growth(*spent)


def _rates(heading: str, before: float | None, after: float | None) -> tuple[str, str, str, str]:
    first, second = (_NONE if rate is None else f"{rate:.0f}%" for rate in (before, after))
    return heading, first, second, "" if before is None or after is None else f"{after - before:+.0f} points"


def _growth(before: float | None, after: float | None) -> str:
    return f"{after / before - 1:+.0%}" if before and after is not None else ""


def _cost(outcomes: Outcomes) -> str:
    return cost(outcomes) if outcomes.ended else _NONE
