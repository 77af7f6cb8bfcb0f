"""Settings → Slack."""

from importlib.resources import files

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.debug import sensitive_post_parameters

from approvals.core.policy_versions import current_version, policy_in
from approvals.policy.rules import Place
from approvals.slack import lookups, setup
from approvals.slack.models import SlackWorkspace
from approvals.slack.posting import post_what_is_missing, posts_behind
from sessions.access.models import Project, Role
from sessions.access.names import clean_slack_id
from sessions.access.people import find_member
from sessions.changes.kinds import Step
from sessions.changes.proposing import submit
from sessions.domain.lenient import label
from sessions.infrastructure.errors import Refused
from sessions.web.access.forms import refusals_on, secret_field
from sessions.web.access.middleware import ProjectRequest, requires
from sessions.web.rendering import render

PROBLEMS_SHOWN = 10


class TokensForm(forms.Form):
    bot_token = secret_field("Bot token", "It starts with xoxb-, and is under OAuth & Permissions.")
    app_token = secret_field("App-level token", "It starts with xapp-, and is under Basic Information.")


@requires(Role.ADMIN)
@sensitive_post_parameters()
def slack(request: ProjectRequest) -> HttpResponse:
    action, workspace = request.POST.get("action"), setup.workspace_of(request.project)
    form = TokensForm(request.POST if action == "connect" else None)
    if form.is_valid():
        with refusals_on(form):
            step = setup.CONNECT.step(**form.cleaned_data, **lookups.identify(**form.cleaned_data))
            return _submit(request, step, f"Connected to {step.arguments['name']}.")
    elif action and action != "connect":
        try:
            return _act(request, action, workspace)
        except Refused as refusal:
            messages.error(request, str(refusal))
            return _back(request)
    return _page(request, workspace, form=form)


def _act(request: ProjectRequest, action: str, workspace: SlackWorkspace | None) -> HttpResponse:
    if not workspace:
        raise Refused("Connect a workspace first.")
    match action:
        case "channel":
            return _choose_channel(request, workspace)
        case "look_up" | "link" | "unlink":
            return _link(request, workspace, action)
        case "disconnect":
            return _submit(request, setup.DISCONNECT.step(), "Slack was disconnected.")
        case "retry":
            post_what_is_missing(request.project)
            messages.success(request, "The messages are being sent again.")
            return _back(request)
    raise Http404


def _choose_channel(request: ProjectRequest, workspace: SlackWorkspace) -> HttpResponse:
    group_name = label(request.POST.get("group"))
    wanted = label(request.POST.get(f"channel:{group_name}"))
    group = get_object_or_404(request.project.groups, name=group_name) if group_name else None
    channel_id, name = lookups.find_channel(workspace, wanted) if wanted else ("", "")
    setup.set_channel(workspace, group, channel_id, name, by=request.member.actor)
    where = f"go to #{name}" if name else "are not posted"
    messages.success(request, f"Requests for {group or 'any reviewer'} {where}.")
    return _back(request)


def _link(request: ProjectRequest, workspace: SlackWorkspace, action: str) -> HttpResponse:
    user = str(find_member(request.project, label(request.POST.get("user"))))
    if action == "unlink":
        return _submit(request, setup.LINK.step(user=user, slack_id=""), f"{user} is no longer linked to Slack.")
    if not (slack_id := clean_slack_id(request.POST.get(f"slack_id:{user}", ""))):
        raise Refused("Paste the member ID from their profile in Slack.")
    step = setup.LINK.step(user=user, slack_id=slack_id, known_as=lookups.describe_person(workspace, slack_id))
    if action == "look_up":
        return _page(request, workspace, form=TokensForm(), vouching=step.arguments)
    return _submit(request, step, f"{user} can now vote from Slack.")


def _submit(request: ProjectRequest, step: Step, done: str) -> HttpResponse:
    if waiting := submit(request.project, [step], by=request.member):
        return redirect(waiting)
    messages.success(request, done)
    return _back(request)


def _back(request: ProjectRequest) -> HttpResponse:
    return redirect("slack", request.project.slug)


def _page(request: ProjectRequest, workspace: SlackWorkspace | None, **context: object) -> HttpResponse:
    project, behind = request.project, posts_behind(request.project)
    channels: dict[str | None, str] = dict(workspace.channels.values_list("group__name", "name") if workspace else ())
    members = project.memberships.filter(active=True).select_related("user").order_by("user__username")
    rules = _rules_by_group(project)
    names = [*project.groups.values_list("name", flat=True), None]
    context |= {
        "workspace": workspace,
        "manifest": files("approvals.slack").joinpath("manifest.json").read_text("utf-8"),
        "groups": [(name, channels.get(name, ""), rules.get(name, [])) for name in names],
        "opted_in": bool(rules),
        "people": [each for each in members if each.has(Role.REVIEWER) or each.slack_id],
        "behind": behind.select_related("request__project").order_by("-erased", "-pk")[:PROBLEMS_SHOWN],
        "behind_count": behind.count(),
    }
    return render(request, "approvals/slack.html", context)


def _rules_by_group(project: Project) -> dict[str | None, list[str]]:
    """Return the names of the rules that have opted in. None stands for any reviewer."""
    by_group: dict[str | None, list[str]] = {}
    for rule in policy_in(current_version(project)).rules:
        if Place.SLACK in rule.decide_in:
            for name in {*(rule.reviewers or [None]), *rule.escalate_to}:
                by_group.setdefault(name, []).append(rule.name)
    return by_group
