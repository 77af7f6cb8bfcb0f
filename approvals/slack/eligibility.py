"""What may be done with a request in Slack. The message and the click both ask here."""

from approvals.core.policy_versions import current_version, policy_in
from approvals.core.tightening import current_ruling
from approvals.models import ApprovalRequest, Kind
from approvals.policy.rules import Place, Policy
from approvals.slack.legibility import show_call
from approvals.slack.models import SlackWorkspace

NOT_IN_SLACK = "A rule that holds this call does not allow deciding in Slack."


def policy_uses_slack(request: ApprovalRequest) -> bool:
    """Whether any rule of its policy allows Slack. It must be quick, since it runs at every step."""
    return bool(_opted_in(policy_in(request.policy)))


def is_for_slack(request: ApprovalRequest) -> bool:
    """Whether every rule that holds it has opted in, and none has opted out since."""
    named = set(request.rule_names)
    if not named <= _opted_in(policy_in(request.policy)) or _opted_out_since(request, named):
        return False
    # A rule that another outdoes is not named on the request, and has its say all the same.
    return Place.SLACK in current_ruling(request).rule.decide_in


def _opted_in(policy: Policy) -> set[str]:
    return {rule.name for rule in policy.rules if Place.SLACK in rule.decide_in}


def _opted_out_since(request: ApprovalRequest, named: set[str]) -> bool:
    """Whether the current policy has taken these rules out of Slack.

    A request keeps its own policy, but a team that stops trusting Slack means the open requests too.
    """
    policy = policy_in(current_version(request.project))
    opted_in = _opted_in(policy)
    return not opted_in or any(rule.name in named - opted_in for rule in policy.rules)


def objection_to_offering_approve(request: ApprovalRequest) -> str:
    if request.kind == Kind.SIGN_IN:
        return "Watchbill never takes credentials, so a sign-in can only be cancelled."
    if shortfall := show_call(request.tool, request.arguments).shortfall:
        return f"{shortfall} To approve it, open it in Watchbill."
    return "Part of the call is masked. To approve it, open it in Watchbill." if request.sealed_arguments else ""


def channels_for(request: ApprovalRequest, workspace: SlackWorkspace) -> set[str]:
    """Return the ids of the channels of the request's groups.

    A group with no channel gets nothing. Its arguments do not go to a wider one instead.
    """
    asked = [request.reviewers, *(each["reviewers"] for each in request.further_rules)]
    groups = {name for names in asked for name in names or [None]}
    groups.update(request.escalate_to if request.escalated else ())
    return {id for group, id in workspace.channels.values_list("group__name", "channel_id") if group in groups}
