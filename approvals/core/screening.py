"""For an asker that asks about every call, and wants a request only where the policy has a say."""

from dataclasses import replace

from approvals.core.arguments import as_object
from approvals.core.call_facts import with_other_sources
from approvals.core.freezes import freeze_on
from approvals.core.policy_versions import current_version, policy_in
from approvals.core.same_call import twins_of
from approvals.models import ApprovalRequest, Freeze
from approvals.policy.facts import CallFacts
from approvals.policy.flattened_names import respelled
from approvals.policy.rules import Call
from approvals.policy.rulings import policy_applies
from sessions.access.models import Project
from sessions.log.models import Stream
from sessions.projections.aliases import own_key
from sessions.projections.locking import catch_up_each


def needs_request(project: Project, session_id: str, call_id: str, call: Call) -> bool:
    """Whether a rule matches the call, a limit counts it, a freeze covers it, or it has a request. It seldom locks."""
    home = own_key(project, session_id)
    list(catch_up_each(project.streams.filter(name=Stream.SESSION_PREFIX + home, unprojected_from__isnull=False)))
    draft = ApprovalRequest(project=project, session_id=home, call_id=call_id, tool=call.tool)
    facts = with_other_sources(CallFacts.of(replace(call, arguments=as_object(call.arguments))), draft)
    is_matched = policy_applies(policy_in(current_version(project)), facts)
    return bool(is_matched or freeze_on(project, facts) or twins_of(draft).exists())


def unflattened_name(project: Project, tool: str) -> str:
    frozen = project.freezes.filter(scope=Freeze.Scope.TOOL).order_by("pk").values_list("name", flat=True)
    return respelled(tool, policy_in(current_version(project)), frozen)
