"""Keep each request's messages current. The outbox says only which to look at, and the request says what it shows."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals.core.erasure import requests_of
from approvals.core.transitions import apply_deadlines
from approvals.models import ApprovalRequest, Status
from approvals.slack import blocks
from approvals.slack.eligibility import channels_for, is_for_slack, policy_uses_slack
from approvals.slack.models import SlackPost, SlackWorkspace
from approvals.slack.web_api import SlackRefused, SlackUnavailable, as_bot
from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.lenient import digest
from sessions.infrastructure.errors import Refused
from sessions.infrastructure.live import announce
from sessions.outbox.models import Message
from sessions.outbox.sending import Kind, OnHold, TryAgain, enqueue, register, send_due
from sessions.projections.models import Session

LEASE = timedelta(seconds=60)
BUSY_SECONDS = 1
ERASURE_RETRY_SECONDS = 60


class SlackMessage(Kind):
    name = "slack"
    task = "approvals.tasks.send_to_slack"
    max_attempts = 12
    first_retry_seconds = 2
    lease = LEASE

    def send(self, message: Message) -> Sequence[Json]:
        with _leased(SlackPost.objects.filter(pk=message.subject)) as post:
            try:
                if post:
                    _bring_up_to_date(post)
            except SlackUnavailable as trouble:
                # Neither a rate limit nor an erasure runs out of attempts.
                if trouble.retry_after_seconds or (post and post.erased):
                    raise OnHold(str(trouble), trouble.retry_after_seconds or ERASURE_RETRY_SECONDS) from None
                raise TryAgain(str(trouble)) from None
        return ()


register(SlackMessage())


def after_step(request: ApprovalRequest) -> None:
    """Queue a request's messages. It runs in the transaction of each of its steps."""
    if policy_uses_slack(request):
        _add_posts(request)
        refresh_posts(request)


def refresh_posts(request: ApprovalRequest) -> None:
    _queue(request.project, request.slack_posts.all())


@transaction.atomic
def post_what_is_missing(project: Project) -> None:
    """Post what is waiting and has nowhere been shown to its group, and try again whatever is out of date."""
    for request in ApprovalRequest.objects.filter(project=project).awaiting_decision().select_related("policy"):
        _queue(project, _add_posts(request))
    _queue(project, posts_behind(project))


def erase_posts(session: Session) -> None:
    posts = SlackPost.objects.filter(request__in=requests_of(session))
    posts.update(erased=True, shown="")
    _queue(session.project, posts)


def posts_behind(project: Project) -> QuerySet[SlackPost]:
    return SlackPost.objects.filter(request__project=project).exclude(problem="")


def send_due_posts() -> None:
    send_due(SlackMessage.task, linger_seconds=BUSY_SECONDS)


def _add_posts(request: ApprovalRequest) -> list[SlackPost]:
    if request.status != Status.PENDING or not request.approvals_needed:
        return []
    workspace = SlackWorkspace.objects.filter(project=request.project_id).first()
    if not workspace or not is_for_slack(request):
        return []
    channels = sorted(channels_for(request, workspace))
    posts = [request.slack_posts.get_or_create(app_id=workspace.app_id, channel_id=id) for id in channels]
    return [post for post, is_new in posts if is_new]


def _queue(project: Project, posts: Iterable[SlackPost]) -> None:
    for post in posts:
        enqueue(project, SlackMessage.name, str(post.pk))


@contextmanager
def _leased(row: QuerySet[SlackPost]) -> Iterator[SlackPost | None]:
    """Give the post as it is once no other worker has it, or None if it has gone."""
    now = timezone.now()
    if not row.filter(Q(busy_until=None) | Q(busy_until__lt=now)).update(busy_until=now + LEASE) and row.exists():
        raise OnHold("Another worker is sending it.", BUSY_SECONDS)
    try:
        yield row.select_related("request__project", "request__policy").first()
    finally:
        row.filter(busy_until=now + LEASE).update(busy_until=None)


def _bring_up_to_date(post: SlackPost) -> None:
    request, problem = apply_deadlines(post.request), "Watchbill failed. The server's log has the cause."
    workspace = SlackWorkspace.objects.filter(project=request.project_id, app_id=post.app_id).first()
    try:
        if not post.ts and not _is_wanted(post, workspace):
            SlackPost.objects.filter(pk=post.pk).delete()
        elif not workspace:
            raise Refused("The Slack app that posted it is no longer connected.")
        else:
            with _within_rate_limits(workspace):
                _write(post, workspace)
        problem = ""
    except Refused as refusal:
        problem = str(refusal)
        raise
    finally:
        if problem != post.problem:
            _update(post, problem=problem)
            announce(request.project_id, "slack", f"approval/{request.id}")


def _is_wanted(post: SlackPost, workspace: SlackWorkspace | None) -> bool:
    request = post.request
    if workspace is None or request.status != Status.PENDING:
        return False
    return is_for_slack(request) and post.channel_id in channels_for(request, workspace)


@contextmanager
def _within_rate_limits(workspace: SlackWorkspace) -> Iterator[None]:
    """Respect and record the workspace's rate limit. A pause that Slack asks of one message holds them all."""
    if workspace.paused_until and (left := workspace.paused_until - timezone.now()) > timedelta():
        raise SlackUnavailable("Waiting for Slack's rate limit.", int(left.total_seconds()) + 1)
    try:
        yield
    except SlackUnavailable as trouble:
        if trouble.retry_after_seconds:
            until = timezone.now() + timedelta(seconds=trouble.retry_after_seconds)
            SlackWorkspace.objects.filter(pk=workspace.pk).update(paused_until=until)
        raise


def _write(post: SlackPost, workspace: SlackWorkspace) -> None:
    if not post.ts:
        # If Slack's reply is lost, this is posted twice and we never learn of the first. So content only ever goes
        # into a message that we know how to erase.
        with as_bot(workspace) as slack:
            quiet: Json = {"unfurl_links": False, "unfurl_media": False, "mrkdwn": False, "parse": "none"}
            posted = slack.chat_postMessage(channel=post.channel_id, **blocks.announcement(post.request), **quiet)
        _update(post, ts=posted["ts"])
    content = (blocks.erased_message if post.erased else blocks.message)(post.request)
    if (shown := digest(json.dumps(content)).hex()) != post.shown:
        _update(post, shown="")  # Slack may take an update whose reply never comes.
        _replace(post, workspace, content)
        _update(post, shown=shown)


def _replace(post: SlackPost, workspace: SlackWorkspace, content: Json) -> None:
    with _unless_deleted():
        try:
            with as_bot(workspace) as slack:
                slack.chat_update(channel=post.channel_id, ts=post.ts, parse="none", **content)
        except SlackRefused as refusal:
            if not (post.erased and refusal.error in ("edit_window_closed", "cant_update_message")):
                raise
            with as_bot(workspace) as slack:
                slack.chat_delete(channel=post.channel_id, ts=post.ts)


@contextmanager
def _unless_deleted() -> Iterator[None]:
    """Ignore Slack's word that the message is gone. A message that someone has deleted in Slack stays deleted."""
    try:
        yield
    except SlackRefused as refusal:
        if refusal.error != "message_not_found":
            raise


def _update(post: SlackPost, **changes: str) -> None:
    vars(post).update(changes)
    SlackPost.objects.filter(pk=post.pk).update(**changes)
