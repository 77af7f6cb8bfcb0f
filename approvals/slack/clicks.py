"""What a click on a message does. Slack vouches for who clicked, and everything else is checked again here."""

import logging
from dataclasses import dataclass
from functools import partial

from approvals.core.reviewers import objection_to_deciding
from approvals.core.transitions import apply_deadlines
from approvals.core.voting import ExternalVote, decide, require_unchanged
from approvals.models import ApprovalRequest
from approvals.policy.rules import Place
from approvals.slack import blocks
from approvals.slack.eligibility import NOT_IN_SLACK, is_for_slack, objection_to_offering_approve
from approvals.slack.models import SlackPost, SlackWorkspace
from approvals.slack.posting import refresh_posts
from approvals.slack.web_api import as_bot
from sessions.access.models import Membership, Project
from sessions.access.names import member_with_slack_id
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, label, mapping, sequence, text
from sessions.infrastructure.errors import Forbidden, Refused

_FAILED = "Watchbill failed, and your vote may not have counted. Open the request in Watchbill."
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Click:
    member: Membership
    request: ApprovalRequest
    revision: int
    """The one that the message showed."""


def on_button(workspace: SlackWorkspace, payload: Json) -> None:
    action = mapping(next(iter(sequence(payload.get("actions"))), None))
    if action.get("action_id") not in (blocks.APPROVE, blocks.DENY):
        return  # Slack reports a click on the link too.
    container = mapping(payload.get("container"))
    channel_id = text(container.get("channel_id"))
    target = f"{text(action.get('value'))} {channel_id} {text(container.get('message_ts'))}"
    click = None
    try:
        click = _read(workspace, payload, target)
        if action["action_id"] == blocks.APPROVE:
            _vote(click, approve=True)
        else:
            _ask_for_a_reason(workspace, click, text(payload.get("trigger_id")), target)
    except Exception as error:
        _send_ephemeral(workspace, channel_id, _user_id(payload), _in_words(error))
        if click:  # The message may be offering what it no longer should.
            refresh_posts(click.request)


def on_denial(workspace: SlackWorkspace, payload: Json) -> Json | None:
    """Return what keeps the form open, with the cause, if the denial did not count."""
    view = mapping(payload.get("view"))
    fields = mapping(mapping(mapping(view.get("state")).get("values")).get(blocks.REASON))
    reason = text(mapping(fields.get(blocks.REASON)).get("value"))[: blocks.MAX_REASON_CHARACTERS]
    try:
        _vote(_read(workspace, payload, text(view.get("private_metadata"))), approve=False, reason=reason)
    except Exception as error:
        return {"response_action": "errors", "errors": {blocks.REASON: label(_in_words(error), 300)}}
    return None


def _read(workspace: SlackWorkspace, payload: Json, target: str) -> Click:
    member = _clicking_member(workspace, payload)
    match identifier(target).split(" "):
        case [request_id, revision, channel_id, ts] if ts and revision.isdecimal():
            posts = SlackPost.objects.filter(request__project=workspace.project_id, app_id=workspace.app_id)
            if post := posts.filter(request=request_id, channel_id=channel_id, ts=ts).first():
                return Click(member, post.request, int(revision))
    raise Refused("Watchbill has no record of this message. Open the request in Watchbill.")


def _clicking_member(workspace: SlackWorkspace, payload: Json) -> Membership:
    if not SlackWorkspace.objects.filter(pk=workspace.pk, app_id=identifier(payload.get("api_app_id"))).exists():
        raise Forbidden("This Slack app is not connected to the project.")
    # In a shared channel, someone from another workspace can click.
    teams = mapping(payload.get("team")).get("id"), mapping(payload.get("user")).get("team_id")
    if any(team != workspace.team_id for team in teams):
        raise Forbidden("Only members of the project's own Slack workspace can vote.")
    if member := member_with_slack_id(Project.objects.get(pk=workspace.project_id), user_id := _user_id(payload)):
        return member
    raise Forbidden(
        "Your Slack account is not linked to an active member of this project. "
        f"An admin can link it in Watchbill's settings. Your member ID is {user_id}."
    )


def _user_id(payload: Json) -> str:
    return identifier(mapping(payload.get("user")).get("id"))


def _vote(click: Click, *, approve: bool, reason: str = "") -> None:
    place = ExternalVote(Place.SLACK, click.member.slack_id, partial(_objection, approve=approve))
    decide(click.request, by=click.member, approve=approve, reason=reason, revision=click.revision, via=place)


def _objection(request: ApprovalRequest, *, approve: bool) -> str:
    if not is_for_slack(request):
        return NOT_IN_SLACK
    return objection_to_offering_approve(request) if approve else ""


def _ask_for_a_reason(workspace: SlackWorkspace, click: Click, trigger_id: str, target: str) -> None:
    """Open the form for a denial's reason. Nobody is asked to write one that is sure to be refused."""
    if objection := objection_to_deciding(apply_deadlines(click.request), click.member):
        raise Forbidden(objection)
    require_unchanged(click.request, click.revision)
    with as_bot(workspace) as slack:
        slack.views_open(trigger_id=trigger_id, view=blocks.denial_form(target))


def _in_words(error: Exception) -> str:
    if isinstance(error, Refused):
        return f"That did not count. {error}"
    logger.error("A click in Slack failed", exc_info=error)
    return _FAILED


def _send_ephemeral(workspace: SlackWorkspace, channel_id: str, user_id: str, words: str) -> None:
    """Tell one person at once, not through the outbox: Slack shows it only to someone who is still there."""
    try:
        with as_bot(workspace) as slack:
            slack.chat_postEphemeral(channel=channel_id, user=user_id, **blocks.notice(words))
    except Refused as trouble:
        logger.warning("Slack user %s could not be told that a click was refused. %s", user_id, trouble)
