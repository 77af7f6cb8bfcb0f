"""On whose behalf a call was asked, and whether that is a person of the project."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from approvals.core.call_facts import request_facts, with_askers, with_session
from approvals.models import ApprovalRequest, Kind
from approvals.policy.facts import CallFacts
from approvals.policy.reading import read_policy
from sessions.access.models import MemberAlias, Membership, Project
from sessions.access.names import fold_name, names_since, people_by_name
from sessions.domain.lenient import identifier
from sessions.domain.marks import MARK
from sessions.ingest.redaction import Redactor
from sessions.projections.models import Session


def requesters(request: ApprovalRequest, sessions: Mapping[str, Session] | None = None) -> list[str]:
    """Return on whose behalf it was asked, by any asker's word or any session's. A list looks in `sessions` alone."""
    names = [asker["requested_by"] for asker in request.askers]
    if request.policy and (policy := read_policy(request.policy.source)).requester_key:
        if sessions is None:
            facts = request_facts(request, None)
        else:
            facts = with_session(with_askers(CallFacts(None), request), sessions.get(request.session_id))
        names += [identifier(name.strip()) for metadata in facts.metadata for name in policy.requesters_in(metadata)]
    return list(dict.fromkeys(filter(None, names)))


def asked_for_by(request: ApprovalRequest, member: Membership) -> bool:
    """Whether the request is on this member's behalf.

    Any name that they have had since it was opened counts, so that giving one up is no way round.
    """
    if not (names := requesters(request)):
        return False
    return not _spellings(request.project, names_since(member, request.created_at)).isdisjoint(map(fold_name, names))


class Requester(NamedTuple):
    name: str
    person: Membership | None


class _NamePeriod(NamedTuple):
    name: str
    member: Membership
    until: datetime | None


class Directory:
    """A project's people by all their names. It is read once, when it is first needed, for any number of requests."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def holder_of(self, name: str, *, at: datetime | None = None) -> Membership | None:
        """Return the member who has a name.

        With `at`, whoever had it then, although they have since given it up and it may be another's.
        """
        periods = (self._by_masked_name if MARK.search(name) else self._by_name).get(fold_name(name), ())
        return next((each.member for each in periods if not each.until or (at and at <= each.until)), None)

    def identify(self, request: ApprovalRequest, sessions: Mapping[str, Session] | None = None) -> list[Requester]:
        return [Requester(name, self.holder_of(name, at=request.created_at)) for name in requesters(request, sessions)]

    @cached_property
    def _periods(self) -> list[_NamePeriod]:
        """In the order in which they ended, with the present ones last."""
        given_up = MemberAlias.objects.filter(member__project=self._project).exclude(removed_at=None)
        given_up = given_up.select_related("member__user").order_by("removed_at")
        present = (_NamePeriod(name, member, None) for name, member in people_by_name(self._project).items())
        return [*(_NamePeriod(each.name, each.member, each.removed_at) for each in given_up), *present]

    @cached_property
    def _by_name(self) -> dict[str, list[_NamePeriod]]:
        return self._indexed(lambda name: [fold_name(name)])

    @cached_property
    def _by_masked_name(self) -> dict[str, list[_NamePeriod]]:
        """Apart, because masking everybody's names is slow and seldom needed."""
        return self._indexed(lambda name: _spellings(self._project, [name]))

    def _indexed(self, spellings_of: Callable[[str], Iterable[str]]) -> dict[str, list[_NamePeriod]]:
        found = defaultdict(list)
        for period in self._periods:
            for spelling in spellings_of(period.name):
                found[spelling].append(period)
        return found


def all_known(named: list[Requester]) -> bool:
    """Whether every requester is a person of the project.

    One name that is nobody's is enough to make it unknown, since that could be the very person who approves.
    """
    return bool(named) and all(each.person for each in named)


def why_requester_unknown(request: ApprovalRequest, rule: str) -> str:
    """Why the call fails a rule that demands a known requester. It names nobody, since it outlasts an erasure."""
    if not rule:
        return ""
    directory = Directory(request.project)
    people = [directory.holder_of(name) for name in requesters(request)]
    if people and all(person and person.active for person in people):
        return ""
    problem = "names someone who is not an active person of this project" if people else "does not say who asked"
    return f"The rule “{rule}” needs a known requester, and this call {problem}."


def requester_refusal(request: ApprovalRequest) -> str:
    """Why it must be denied now for want of a known requester, or nothing."""
    if not request.requester_rule or may_yet_be_named(request):
        return ""
    return why_requester_unknown(request, request.requester_rule)


def may_yet_be_named(request: ApprovalRequest) -> bool:
    """Whether a requester could still be given.

    A call can be captured a moment before its application asks about it, and says for whom.
    """
    return request.kind == Kind.FUNCTION and not request.asker and not requesters(request)


def _spellings(project: Project, names: Iterable[str]) -> set[str]:
    """Return every form in which these names can be stored.

    A project's own patterns can mask the requester's name, and equal texts have equal marks.
    """
    names = [spelling for name in names for spelling in (name, name.casefold())]
    return set(map(fold_name, (*names, *Redactor(project).mask(names))))
