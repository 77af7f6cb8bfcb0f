"""The price book's page, and the form for a project's own prices."""

from collections.abc import Iterable
from datetime import UTC
from decimal import Decimal
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, Min, Q
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from dashboard.costs.amounts import as_prices
from dashboard.costs.priced_names import subjects_in_use
from sessions.access.models import Project, Role
from sessions.domain.configuration import SELF_HOSTED
from sessions.domain.lenient import digest
from sessions.domain.money import ZERO
from sessions.domain.price_lists import OPENAI, OTHER_PROVIDERS, listed_name, subject_of
from sessions.domain.prices import IMAGE_METERS, STANDARD_TIER, TOKEN_METERS, ChargeKind, Meter
from sessions.infrastructure.days import DayField
from sessions.projections.costs.models import Charge, Rate, RepricingDue
from sessions.projections.costs.repricing import add_rates, preview_rates
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.display import priced_thing
from sessions.web.rendering import render

# A cost past what its column holds would stop the repricing, and every one queued behind it.
MAX_COST_USD = 9_000_000
KINDS = {
    "model": "A model",
    "image": "An image model",
    "function": "A function",
    "mcp": "An MCP server",
    "compute": "Compute",
    "tool": "A hosted tool",
}
_CHOICES = {
    "compute": [SELF_HOSTED, *(f"container/{memory}g" for memory in (1, 4, 16, 64))],
    "tool": ["web_search", "web_search_preview", "file_search"],
}
_BY_THE_TOKEN = {"model": TOKEN_METERS, "image": (Meter.INPUT, Meter.CACHED_INPUT, Meter.OUTPUT, *IMAGE_METERS)}
_NAME_HINTS = {
    "model": "As sessions name it, such as gpt-6-astra.",
    "image": "As the image generation tool names it, such as gpt-image-2.",
    "function": "The function's name, or apply_patch or computer.",
    "mcp": "The server's label, or LABEL/TOOL for one of its tools.",
}


class PriceForm(forms.Form):
    def __init__(self, kind: str, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.kind = kind
        self.meters = _BY_THE_TOKEN.get(kind) or (Meter.MINUTE if kind == "compute" else Meter.CALL,)
        if kind in _CHOICES:
            self.fields["name"] = forms.ChoiceField(
                label="What", choices=[(n, priced_thing(n)) for n in _CHOICES[kind]]
            )
        else:
            self.fields["name"] = forms.CharField(max_length=180, help_text=_NAME_HINTS[kind])
        if kind == "model":
            self.fields["tier"] = forms.SlugField(label="Service tier", initial=STANDARD_TIER, max_length=50)
        for meter in self.meters:
            label = f"{meter.label}, $ per million" if kind in _BY_THE_TOKEN else f"$ per {meter}"
            self.fields[meter] = forms.DecimalField(
                label=label, min_value=0, max_value=10_000, decimal_places=6, required=False
            )
        self.fields["starts_on"] = DayField(
            label="From", required=True, help_text="A day in UTC. A past day reprices the past."
        )
        self.fields["starts_on"].widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")
        self.fields["source"] = forms.CharField(
            max_length=200, help_text="Shown beside each charge, such as a contract's name."
        )
        self.fields["ends"] = forms.BooleanField(required=False, label="Instead, end our own price from that day")

    def clean(self) -> None:
        priced = any(self.cleaned_data.get(meter) is not None for meter in self.meters)
        if priced == self.cleaned_data["ends"] and not self.errors:
            raise forms.ValidationError("Either give a price, or end your own price.")

    def rates(self, project: Project) -> list[Rate]:
        given = self.cleaned_data
        subject = f"{self.kind}/{given['name']}" if self.kind in ("function", "mcp") else given["name"]
        tier = STANDARD_TIER if given.get("tier", "auto") == "auto" else given["tier"]
        common = {
            "project": project,
            "subject": subject,
            "tier": tier,
            "per": 10**6 if self.kind in _BY_THE_TOKEN else 1,
        }
        common |= {"starts_on": given["starts_on"], "source": given["source"], "ends_own_price": given["ends"]}
        return [
            Rate(meter=m, usd=given[m] or ZERO, **common) for m in self.meters if given["ends"] or given[m] is not None
        ]


def prices(request: ProjectRequest) -> HttpResponse:
    project, everything = request.project, "all" in request.GET
    charges = Charge.objects.filter(task__project=project, kind=ChargeKind.TOKENS).exclude(subject="")
    unpriced_models = (
        charges.filter(rate=None)
        .values("subject", "task__tier")
        .annotate(tasks=Count("task", distinct=True), since=Min("task__dated_at"))
    )
    published = Rate.objects.filter(project=None)
    models = {*project.tasks.values_list("model", flat=True).distinct()}
    used = set(map(listed_name, models | {*charges.values_list("subject", flat=True).distinct()}))
    provider = request.GET["all"] if request.GET.get("all") in OTHER_PROVIDERS else OPENAI
    for_tokens = published.filter(_listed_by(provider) if everything else Q(subject__in=used), meter__in=TOKEN_METERS)
    context = {
        "kinds": KINDS,
        "unpriced": [
            each | {"day": each["since"].astimezone(UTC).date()} for each in unpriced_models.order_by("-tasks")
        ],
        "own": _priced(project.rates.order_by("subject", "tier", "meter", "-starts_on", "-pk")),
        "models": _by_model(list(for_tokens.order_by("subject", "tier", "starts_on"))),
        "meters": [meter.label for meter in TOKEN_METERS],
        "others": _priced(published.filter(meter__in=(Meter.MINUTE, Meter.CALL)).order_by("-meter", "usd")),
        "blocks": _priced(published.filter(meter=Meter.BLOCK).order_by("usd")),
        "everything": everything,
        "provider": provider,
        "providers": (OPENAI, *OTHER_PROVIDERS),
        "repricing": RepricingDue.objects.filter(session__project=project).count(),
    }
    return render(request, "costs/prices.html", context)


def _listed_by(provider: str) -> Q:
    if provider != OPENAI:
        return Q(subject__startswith=subject_of(provider, ""))
    return ~Q(*map(_listed_by, OTHER_PROVIDERS), _connector=Q.OR)


@requires(Role.ADMIN)
def set_price(request: ProjectRequest, kind: str) -> HttpResponse:
    """A price that would move a past cost is saved only once that very change has been shown."""
    if kind not in KINDS:
        raise Http404
    initial = {"starts_on": timezone.now().date()} | request.GET.dict()
    form = PriceForm(kind, request.POST or None, initial=initial)
    context: dict[str, Any] = {"form": form, "kind": KINDS[kind]}
    if form.is_valid():
        rates = form.rates(request.project)
        effect, fingerprint = preview_rates(request.project, rates), digest(repr(form.cleaned_data)).hex()
        subject = rates[0].subject
        in_use = {subject} if kind in _CHOICES or effect.tasks else subjects_in_use(request.project, kind)
        meant = [] if subject in in_use else sorted(name for name in in_use if name.lower() == subject.lower())
        if meant and not rates[0].ends_own_price:
            form.add_error(
                "name", f"No task has used that, and capitals count. Did you mean “{priced_thing(meant[0])}”?"
            )
        elif effect.highest_session >= MAX_COST_USD:
            form.add_error(None, "At that price a session would cost more than Watchbill can hold. Check its unit.")
        elif not effect.tasks or request.POST.get("reprice") == fingerprint:
            add_rates(request.project, rates, effect, by=request.member.actor)
            messages.success(
                request, "The price is saved" + (", and past tasks are being repriced." if effect.tasks else ".")
            )
            if subject not in in_use:
                messages.warning(request, f"No task so far has used “{priced_thing(subject)}”. Check its spelling.")
            return redirect("prices", request.project.slug)
        else:
            context |= {"effect": effect, "fingerprint": fingerprint}
    return render(request, "costs/set_price.html", context)


def _priced(rates: Iterable[Rate]) -> list[tuple[Rate, str]]:
    rates = list(rates)
    return list(zip(rates, as_prices(rate.usd for rate in rates), strict=True))


def _by_model(rates: list[Rate]) -> list[tuple[Rate, list[str]]]:
    """One line for each model, tier and day on which any of its prices changed."""
    lines: dict[tuple[str, str, object], tuple[Rate, dict[str, Decimal]]] = {}
    standing: dict[tuple[str, str], dict[str, Decimal]] = {}
    for rate in rates:
        standing.setdefault((rate.subject, rate.tier), {})[rate.meter] = rate.usd
        first = lines.get(key := (rate.subject, rate.tier, rate.starts_on), (rate,))[0]
        lines[key] = first, dict(standing[rate.subject, rate.tier])
    columns = [as_prices(usd.get(meter) for _, usd in lines.values()) for meter in TOKEN_METERS]
    return [(rate, prices) for (rate, _), *prices in zip(lines.values(), *columns, strict=True)]
