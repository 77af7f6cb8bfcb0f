"""How much of each limit is used, and whether a call would take it past. docs/reference/policy.md says what counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from django.db.models import Q, QuerySet

from approvals.core.tallies import keys_of, may_still_be_released, tallies_for, tallies_of, tally_missing_calls
from approvals.models import ApprovalRequest, Status, Tally
from approvals.policy.facts import CallFacts
from approvals.policy.limits import Share, total
from approvals.policy.rules import Policy, Rule
from approvals.policy.rulings import shares_under
from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.ingest.redaction import Redactor


@dataclass(frozen=True)
class LimitUsage:
    """One limit and one key, apart from the call that is being judged."""

    rule: Rule
    share: Share
    used: Decimal | None
    """None if the key cannot be evaluated, or an amount under it was erased."""
    calls: int = 0
    unmeasured: int = 0
    """Those of the calls whose own sum could not be evaluated. They add nothing."""

    @property
    def is_exceeded(self) -> bool:
        return self.rule.its_limit.is_exceeded(self.share, self.used)

    def as_json(self, project: Project) -> Json:
        limit, masked = self.rule.its_limit, Share(Redactor(project).mask(self.share.key), None)
        numbers = {"over": limit.over, "used": self.used, "amount": self.share.amount}
        return {
            "rule": self.rule.name,
            "sum": limit.sum and limit.sum.source,
            "per": limit.per and limit.per.source,
            "key": masked.key_in_words if limit.per and masked.key is not None else None,
            "within": limit.window,
            **{name: None if number is None else f"{number:f}" for name, number in numbers.items()},
            "calls": self.calls,
            "unmeasured": self.unmeasured,
            "exceeded": self.is_exceeded,
        }


def usage_in_words(stored: Json, whose: str = "") -> str:
    """Word one of a request's `limits`. `whose` names its key, for a caller that has not named it already."""
    used, amount = (stored[name] or "an unknown amount" for name in ("used", "amount"))
    return f"{used} of {stored['over']} used{whose} within {stored['within']}, and this adds {amount}"


def exceeded_in(usages: Iterable[LimitUsage]) -> set[str]:
    return {usage.rule.name for usage in usages if usage.is_exceeded}


def exceeded_by(request: ApprovalRequest) -> set[str]:
    """Return the rules whose limits it has been found to pass. That stands, although their totals may fall again."""
    return {each["rule"] for each in request.limits if each["exceeded"]}


def usages_of(request: ApprovalRequest, policy: Policy, facts: CallFacts) -> list[LimitUsage]:
    """Return the usage of each limit that counts the call.

    Without the totals' lock these can be too low, so the request is judged again when it is decided or claimed.
    """
    return list(_usages(request, shares_under(policy, facts)))


def unchecked_usages(request: ApprovalRequest, policy: Policy, facts: CallFacts) -> list[LimitUsage]:
    """Return the usage of each limit that the call has not been given room under.

    An approved call keeps the room that it was given, whatever has been approved after it.
    """
    shares = shares_under(policy, facts)
    if shares and request.status == Status.APPROVED:
        held = set(tallies_of(request).filter(checked=True).values_list("measure", "key", "amount"))
        shares = [each for each in shares if held.isdisjoint(map(_identity, tallies_for(request.project, *each)))]
    return list(_usages(request, shares))


def _identity(tally: Tally) -> tuple[str, str, str]:
    return tally.measure, tally.key, tally.amount


def _usages(request: ApprovalRequest, shares: list[tuple[Rule, Share]]) -> Iterator[LimitUsage]:
    project, now = request.project, request.now
    for rule in dict.fromkeys(rule for rule, _ in shares) if request.holds_totals else ():
        tally_missing_calls(project, rule, now)
    for rule, share in shares:
        others = Tally.objects.filter(key__in=keys_of(project, rule, share)).exclude(call=request.id)
        # In this order, so that a call which is claimed in between is seen twice rather than never.
        approved = others.filter(call__in=may_still_be_released(project, now).values("pk"))
        released = others.filter(project=project, state=Tally.State.RELEASED, at__gt=now - rule.its_limit.within)
        yield _sum_usage(rule, share, approved, released)


def usages_when_it_ran(
    project: Project, policy: Policy, facts: CallFacts, *, call: str, session_id: str, at: datetime
) -> list[LimitUsage]:
    """Tally a captured call that nobody released, and return each limit's usage at that time.

    It counts in later calls' findings, and holds up no request.
    """
    usages, own = [], project.tallies.filter(call=call)
    for rule, share in shares_under(policy, facts):
        if not (first := own.filter(measure=rule.measure).first()):
            columns = {"call": call, "session_id": session_id, "state": Tally.State.UNASKED, "at": at}
            first = Tally.objects.bulk_create(tallies_for(project, rule, share, **columns))[0]
        ran = tallies_under(project, rule, share).exclude(state=Tally.State.ASKED).exclude(call=call)
        before = Q(at__lt=first.at) | Q(at=first.at, pk__lt=first.pk)
        usages.append(_sum_usage(rule, share, ran.filter(before, at__gt=first.at - rule.its_limit.within)))
    return usages


def tallies_under(project: Project, rule: Rule, share: Share) -> QuerySet[Tally]:
    return project.tallies.filter(key__in=keys_of(project, rule, share))


def _sum_usage(rule: Rule, share: Share, *found: QuerySet[Tally]) -> LimitUsage:
    """Add up tallies. A call that has several rows counts once, for the most that any of them says."""
    if share.key is None:
        return LimitUsage(rule, share, None)
    amounts, calls, any_erased = dict[str, Decimal](), set[str](), False
    for tallies in found:
        for call, amount, erased in tallies.values_list("call", "amount", "erased"):
            calls.add(call)
            any_erased |= erased
            if amount:
                amounts[call] = max(Decimal(amount), amounts.get(call, Decimal()))
    if not rule.its_limit.sum:
        return LimitUsage(rule, share, Decimal(len(calls)), len(calls))
    return LimitUsage(
        rule, share, None if any_erased else total(amounts.values()), len(calls), len(calls) - len(amounts)
    )


def limits_column(request: ApprovalRequest, usages: list[LimitUsage]) -> str:
    """Return the request's `limits_json`, updated with these usages.

    The figures with which it passed a limit are kept, as they are the reason.
    """
    kept = {(each["rule"], each["key"]): each for each in request.limits}
    for each in (usage.as_json(request.project) for usage in usages):
        if each["exceeded"] or not kept.get((each["rule"], each["key"]), each)["exceeded"]:
            kept[each["rule"], each["key"]] = each
    return exact_json.dumps(list(kept.values()))


def logged_limits(request: ApprovalRequest) -> Json:
    return {"limits": request.limits} if request.limits else {}


def save_tallies(request: ApprovalRequest, usages: list[LimitUsage]) -> None:
    """Store what the call adds to each limit. That counts from when it is approved."""
    columns = {"call": request.id, "at": request.created_at, "checked": request.holds_totals}
    rows = [row for each in usages for row in tallies_for(request.project, each.rule, each.share, **columns)]
    if rows:
        known = set(tallies_of(request).filter(checked=request.holds_totals).values_list("measure", "key", "amount"))
        Tally.objects.bulk_create({_identity(row): row for row in rows if _identity(row) not in known}.values())
