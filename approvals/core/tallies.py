"""What each call adds to each limit, kept by key, so that a total reads only its own key's calls in its window.

A request is tallied when it is judged. One that was judged without a limit, as under an earlier policy, is tallied
when that limit's total is next needed.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from approvals.core.arguments import real_arguments
from approvals.core.call_facts import with_askers, with_session
from approvals.core.calls import digest_of, sessions_of
from approvals.core.policy_versions import current_version, policy_in
from approvals.models import UNRELEASED, ApprovalRequest, Meter, PolicyVersion, Requests, Status, Tally
from approvals.policy.facts import CallFacts
from approvals.policy.limits import Share, canonical_key
from approvals.policy.rules import Rule
from approvals.policy.rulings import shares_in
from sessions.access.models import Project
from sessions.infrastructure import sql
from sessions.ingest.joining import lock_joins
from sessions.ingest.redaction import Redactor

OVERLAP = timedelta(minutes=5)
"""How far a meter reads back over what it has read, for a claim that was under way or a clock that is behind."""
_BATCH_SIZE = 500


def lock_totals(project: Project, version: PolicyVersion | None = None) -> bool:
    """Lock the limits' totals if the current policy or this one has a limit, and return whether either has.

    Take it before any session's lock. It is the lock on joins, which the gateway and ingestion take first already, so
    it adds no order to get wrong.
    """
    if has_limits := bool(policy_in(version).limited or policy_in(current_version(project)).limited):
        lock_joins(project)
    return has_limits


def keys_of(project: Project, rule: Rule, share: Share) -> list[str]:
    """Return the digests under which a share's key is tallied.

    There is one with any secret in it and one without, since a settled call is known only with its secrets masked.
    """
    if share.key is None:
        return []
    spellings = {canonical_key(share.key), canonical_key(Redactor(project).mask(share.key))}
    return sorted(digest_of(rule.measure, each) for each in spellings)


def tallies_for(project: Project, rule: Rule, share: Share, **columns: Any) -> list[Tally]:
    amount = "" if share.amount is None else f"{share.amount:f}"
    columns |= {"project": project, "measure": rule.measure, "amount": amount}
    return [Tally(key=key, **columns) for key in keys_of(project, rule, share) or [""]]


def may_still_be_released(project: Project, now: datetime) -> Requests:
    return ApprovalRequest.objects.filter(project=project, status=Status.APPROVED, deadline__gt=now)


def tallies_of(request: ApprovalRequest) -> QuerySet[Tally]:
    return Tally.objects.filter(call=request.id)


def count_as_released(request: ApprovalRequest) -> None:
    tallies_of(request).update(state=Tally.State.RELEASED, at=request.now)


def tally_missing_calls(project: Project, rule: Rule, now: datetime) -> None:
    """Tally the calls that count towards this rule's limit and have not been. The caller holds the totals' lock."""
    _lock_against_erasure(project, shared=True)
    within = rule.its_limit.within
    meter, _ = project.meters.get_or_create(measure=rule.measure, defaults={"within": within})
    if within > meter.within:
        meter.within, meter.read_through = within, None
    since = max(now - meter.within, meter.read_through - OVERLAP) if meter.read_through else now - meter.within
    tallied = Tally.objects.filter(call=OuterRef("pk"), measure=rule.measure)
    released = ApprovalRequest.objects.filter(project=project, released_at__gt=since)
    _tally(project, rule, may_still_be_released(project, now).exclude(Exists(tallied)))
    _tally(project, rule, released.exclude(Exists(tallied.filter(state=Tally.State.RELEASED))))
    meter.read_through = now
    meter.save()


def _tally(project: Project, rule: Rule, requests: Requests) -> None:
    tools = requests.tools_named(rule.covers)
    ids = iter(list(requests.filter(tool__in=tools).values_list("pk", flat=True)))
    while batch := list(islice(ids, _BATCH_SIZE)):
        Tally.objects.bulk_create(_read(project, rule, list(project.approval_requests.filter(pk__in=batch))))


def _read(project: Project, rule: Rule, requests: list[ApprovalRequest]) -> Iterator[Tally]:
    sessions = sessions_of(project, requests)
    for request in requests:
        facts = with_session(with_askers(CallFacts(real_arguments(request)), request), sessions.get(request.session_id))
        columns = {"call": request.id, "at": request.released_at or request.created_at, "erased": not request.digest}
        columns["state"] = Tally.State.RELEASED if request.released_at else Tally.State.ASKED
        # One that the condition leaves out gets a row with no key, so that it is not read again.
        for share in shares_in(rule, facts) or [Share(None, None)]:
            yield from tallies_for(project, rule, share, **columns)


def prepare_limits(version: PolicyVersion) -> None:
    """Tally earlier calls ahead of the first call that a new policy judges, which would otherwise wait for this."""
    for rule in policy_in(version).limited:
        with transaction.atomic():
            lock_totals(version.project, version)
            tally_missing_calls(version.project, rule, timezone.now())


def erase_tallies(project: Project, requests: QuerySet[Any], session_ids: Iterable[str]) -> None:
    """Erase what these requests and sessions add to limits.

    A released call's amount goes. Its key's digest stays for the window, or erasing would start the total again.
    """
    _lock_against_erasure(project, shared=False)
    own = Tally.objects.filter(call__in=requests.values("pk"))
    own.filter(state=Tally.State.ASKED).delete()
    own.update(amount="", erased=True)
    project.tallies.filter(state=Tally.State.UNASKED, session_id__in=list(session_ids)).delete()


def _lock_against_erasure(project: Project, *, shared: bool) -> None:
    """Keep tallying and erasing apart until the transaction ends.

    Catching up reads requests without their sessions' locks, and could copy an amount that is being erased.
    """
    sql.lock(f"tallies {project.pk}", shared=shared)


def delete_old_tallies() -> None:
    for meter in Meter.objects.all():
        still_open = ApprovalRequest.objects.filter(project=meter.project_id, status__in=UNRELEASED).values("pk")
        old = Tally.objects.filter(project=meter.project_id, measure=meter.measure)
        old = old.filter(at__lte=timezone.now() - meter.within).exclude(call__in=still_open)
        if old.exists():
            old.delete()
