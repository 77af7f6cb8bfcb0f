"""What a reviewer needs beside one call: how much of each limit is used, and the calls like it that came before."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Count, Q

from approvals.core.arguments import real_arguments
from approvals.core.call_facts import request_facts
from approvals.core.calls import digest_of
from approvals.core.limits import tallies_under, usages_of
from approvals.core.policy_versions import policy_in
from approvals.models import RELEASED, ApprovalRequest, Requests, Status
from approvals.policy.limits import Share
from approvals.policy.rulings import shares_under
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label
from sessions.ingest.redaction import Redactor

SAME_ARGUMENTS_WITHIN = timedelta(days=30)
MAX_LISTED = 10


@dataclass(frozen=True)
class EarlierCalls:
    """Those that have one thing in common with a request."""

    same: str
    """`arguments`, or a limit's `per`."""
    key: str | None
    within: str
    count: int
    released: int
    latest: list[ApprovalRequest]


@dataclass(frozen=True)
class Context:
    limits: list[Json]
    earlier: list[EarlierCalls]
    metadata: list[Json]
    """One for each different account of it, from its askers and its sessions."""

    @property
    def metadata_in_words(self) -> list[list[tuple[str, str]]]:
        return [[(label(name), _in_words(value)) for name, value in each.items()] for each in self.metadata]


def _in_words(value: object) -> str:
    return label(value if isinstance(value, str) else exact_json.dumps(value))


def context_of(request: ApprovalRequest) -> Context:
    if not request.digest:
        return Context([], [], [])  # It was erased.
    facts, policy, project = request_facts(request, request.arguments), policy_in(request.policy), request.project
    limits, mask = request.limits, Redactor(project).mask
    if request.status == Status.PENDING and policy.limited:
        usages = usages_of(request, policy, request_facts(request, real_arguments(request)))
        limits = [usage.as_json(project) for usage in usages]
    before = ApprovalRequest.objects.filter(project=project, created_at__lte=request.created_at).exclude(pk=request.pk)
    as_asked_or_edited = {request.digest, digest_of(request.tool, request.arguments)}
    recent = before.filter(digest__in=as_asked_or_edited, created_at__gt=request.created_at - SAME_ARGUMENTS_WITHIN)
    earlier = [_summarise(recent, "arguments", None, f"{SAME_ARGUMENTS_WITHIN.days}d")]
    for rule, share in shares_under(policy, facts):
        if (limit := rule.its_limit).per and share.key is not None:
            tallies = tallies_under(project, rule, share).filter(at__gt=request.created_at - limit.within)
            keyed = before.filter(pk__in=tallies.values("call"))
            earlier.append(_summarise(keyed, limit.per.source, Share(mask(share.key), None).key_in_words, limit.window))
    distinct = {(each.same, each.key, each.within): each for each in earlier if each.count}
    metadata = [mask(each) for each in facts.metadata if each]
    return Context(limits, list(distinct.values()), metadata)


def _summarise(requests: Requests, same: str, key: str | None, within: str) -> EarlierCalls:
    counts = requests.aggregate(count=Count("pk"), released=Count("pk", filter=Q(status__in=RELEASED)))
    latest = list(requests.select_related("project", "policy").order_by("-created_at")[:MAX_LISTED])
    return EarlierCalls(same, key, within, latest=latest, **counts)
