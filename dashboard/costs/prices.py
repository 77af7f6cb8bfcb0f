"""The price book's page, and the page that sets a project's own price."""

from collections.abc import Iterable
from datetime import UTC
from decimal import Decimal
from typing import Any

from django.contrib import messages
from django.db.models import Exists, OuterRef, Q
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from dashboard.costs.amounts import as_prices
from dashboard.costs.own_prices import KINDS, Misspelt, PriceForm, examine_rates
from dashboard.costs.priced_names import models_in_use, unpriced_models
from sessions.access.models import Role
from sessions.domain.lenient import digest
from sessions.domain.price_lists import OPENAI, OTHER_PROVIDERS, subject_of
from sessions.domain.prices import TOKEN_METERS, Meter
from sessions.infrastructure.errors import Refused
from sessions.projections.costs.models import Rate, RepricingDue
from sessions.projections.costs.repricing import add_rates
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render


def prices(request: ProjectRequest) -> HttpResponse:
    project, everything = request.project, "all" in request.GET
    published, used = Rate.objects.filter(project=None), models_in_use(project)
    provider = request.GET["all"] if request.GET.get("all") in OTHER_PROVIDERS else OPENAI
    for_tokens = published.filter(_listed_by(provider) if everything else Q(subject__in=used), meter__in=TOKEN_METERS)
    context = {
        "kinds": KINDS,
        "unpriced": [each | {"day": each["since"].astimezone(UTC).date()} for each in unpriced_models(project)],
        "own": _priced(project.rates.order_by("subject", "tier", "meter", "-starts_on", "-pk")),
        "models": _by_model(list(for_tokens.order_by("subject", "tier", "starts_on"))),
        "meters": [meter.label for meter in TOKEN_METERS],
        "others": _priced(published.filter(meter__in=(Meter.MINUTE, Meter.CALL)).order_by("-meter", "usd")),
        "blocks": _priced(published.filter(meter=Meter.BLOCK).order_by("usd")),
        "everything": everything,
        "provider": provider,
        "providers": (OPENAI, *OTHER_PROVIDERS),
        "repricing": RepricingDue.objects.filter(Exists(project.sessions.filter(pk=OuterRef("session")))).count(),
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
        rates, fingerprint = form.rates(request.project), digest(repr(form.cleaned_data)).hex()
        try:
            effect, unused = examine_rates(request.project, kind, rates)
        except Refused as refusal:
            form.add_error("name" if isinstance(refusal, Misspelt) else None, str(refusal))
        else:
            if not effect.tasks or request.POST.get("reprice") == fingerprint:
                add_rates(request.project, rates, effect, by=request.member.actor)
                repricing = ", and past tasks are being repriced" if effect.tasks else ""
                messages.success(request, f"The price is saved{repricing}.")
                if unused:
                    messages.warning(request, unused)
                return redirect("prices", request.project.slug)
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
