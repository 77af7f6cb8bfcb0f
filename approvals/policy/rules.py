"""A policy, and what it says about one call. No database."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Any

from approvals.policy.limits import Limit
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import digest
from sessions.domain.steps import SHELL

if TYPE_CHECKING:
    from approvals.policy.conditions import Condition


class Action(StrEnum):
    ALLOW = "allow"
    DENY = "deny"
    REVIEW = "review"


class Response(StrEnum):
    """What to do when a call ran without the approval that it needed. Each includes those above it."""

    RECORD = "record"
    ALERT = "alert"
    CANCEL = "cancel"


class Requester(StrEnum):
    ANY = "any"
    KNOWN = "known"


class Place(StrEnum):
    """Where a reviewer can vote."""

    DASHBOARD = "dashboard"
    SLACK = "slack"


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Any
    agent: str | None = None
    metadata: Json | None = None
    """Like `agent`, None while it is not known."""

    @property
    def variables(self) -> Json:
        session = {"agent": self.agent, "metadata": self.metadata}
        known = {name: value for name, value in session.items() if value is not None}
        return {"args": self.arguments, "tool": self.tool, **known}


@dataclass(frozen=True)
class Rule:
    name: str = ""
    action: Action = Action.REVIEW
    tools: tuple[str, ...] = ("*",)
    when: "Condition | None" = None
    limit: Limit | None = None
    approvals: int = 1
    reviewers: tuple[str, ...] = ()
    """Groups. Any reviewer, if there are none."""
    expires_in: timedelta = timedelta(hours=1)
    use_within: timedelta = timedelta(minutes=15)
    report_within: timedelta = timedelta(minutes=15)
    escalate_after: timedelta | None = None
    escalate_to: tuple[str, ...] = ()
    if_it_runs: Response = Response.ALERT
    requester: Requester = Requester.ANY
    show: tuple[str, ...] = ()
    """The arguments that go in the inbox row and in alerts."""
    decide_in: tuple[Place, ...] = (Place.DASHBOARD,)
    line: int = 0

    def covers(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.tools)

    def applies_to(self, call: Call) -> bool:
        """Whether its tool and condition match. If it has a limit, that is whether the call is counted."""
        if not self.covers(call.tool):
            return False
        holds = self.when.holds(call.variables) if self.when else True
        return self.action != Action.ALLOW if holds is None else holds

    @property
    def is_catch_all(self) -> bool:
        return "*" in self.tools and not self.is_conditional

    @property
    def is_conditional(self) -> bool:
        return bool(self.when or self.limit)

    @property
    def its_limit(self) -> Limit:
        if self.limit is None:
            raise TypeError(f"The rule {self.name} has no limit.")
        return self.limit

    @cached_property
    def measure(self) -> str:
        """Names what its limit adds up, which stays the same when it is renamed or given another `over` or `within`."""
        sources = [each and each.source for each in (self.when, self.its_limit.sum, self.its_limit.per)]
        return digest(exact_json.dumps([sorted(self.tools), *sources])).hex()[:32]

    def demands_all_of(self, other: "Rule") -> bool:
        """Whether any set of approvals that meets this rule also meets the other."""
        if self.approvals < other.approvals or not other.reviewers:
            return self.approvals >= other.approvals
        escalates_no_sooner = (self.escalate_after or timedelta()) >= (other.escalate_after or timedelta())
        accepted_later = {*other.reviewers, *(other.escalate_to if escalates_no_sooner else ())}
        return set() < set(self.reviewers) <= set(other.reviewers) and set(self.escalate_to) <= accepted_later

    def is_stricter_than(self, other: "Rule") -> bool:
        if self.action == other.action == Action.REVIEW:
            return self.demands_all_of(other) and not other.demands_all_of(self)
        return self.action != other.action and (self.action == Action.DENY or other.action == Action.ALLOW)

    def shares_a_tool_with(self, other: "Rule") -> bool:
        return any(map(self.covers, other.tools)) or any(map(other.covers, self.tools))

    @property
    def reach(self) -> str:
        """A command that an application or Codex runs can be held, and one in OpenAI's sandbox cannot."""
        return "partly_enforced" if self.covers(SHELL) else "enforced"


ONE_APPROVAL = Rule()
"""For a request that no rule matches."""
ONLY_COUNTED = Rule(action=Action.ALLOW)
"""For a call that would have run with no request at all, but that a limit counts it or its requester must be known."""


@dataclass(frozen=True)
class Policy:
    rules: tuple[Rule, ...] = ()
    requester_key: str = ""
    """The key of a session's metadata that names the person on whose behalf it runs."""

    @property
    def limited(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.limit]

    def rule_for(self, call: Call, exceeded: Collection[str] = ()) -> Rule | None:
        """Return the first rule that matches. `exceeded` names the rules whose limits the call would pass."""
        in_play = (rule for rule in self.rules if not rule.limit or rule.name in exceeded)
        return next((rule for rule in in_play if rule.applies_to(call)), None)

    def requesters_in(self, metadata: Json | None) -> list[str]:
        """Return the names under the metadata's requester key.

        A list or an object can hold several names, and any of them could be the approver's.
        """
        return list(exact_json.leaves((metadata or {}).get(self.requester_key))) if self.requester_key else []
