import secrets
from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.db import models
from django.urls import reverse
from django.utils import timezone

from approvals.policy.excerpts import all_in_a_line, named_in_a_line
from approvals.policy.facts import names_for
from approvals.policy.reading import read_policy
from sessions.access.models import Membership, Project
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.limits import ID_LENGTH


class Status(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    CLAIMED = "claimed"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    OUTCOME_UNKNOWN = "outcome_unknown"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


UNRELEASED = (Status.PENDING, Status.APPROVED)
RELEASED = (Status.CLAIMED, Status.SUCCEEDED, Status.FAILED, Status.OUTCOME_UNKNOWN)
WITHHELD = (Status.DENIED, Status.EXPIRED)


class Kind(models.TextChoices):
    """The application runs a function. For the others, Watchbill gives OpenAI the answer."""

    FUNCTION = "function"
    MCP = "mcp"
    ORIGIN = "browser_origin"
    SIGN_IN = "browser_sign_in"


class Showing(models.TextChoices):
    """For a call that the gateway holds. An application that asks about it as well may claim it once more."""

    BY_GATEWAY = "by_gateway"
    OFFERED = "offered"
    TAKEN = "taken"


class PolicyVersion(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="policies", db_index=False)
    number = models.PositiveIntegerField()
    source = models.TextField()
    by = models.CharField(max_length=255)
    at = models.DateTimeField(default=timezone.now)
    checked_through = models.BigIntegerField(null=True, default=0)
    """The last session whose earlier calls have been checked against it. Null once they all have."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "number"], name="one_policy_per_number")]
        indexes = [
            models.Index(fields=["id"], condition=models.Q(checked_through__isnull=False), name="policies_to_check")
        ]


class Requests(models.QuerySet["ApprovalRequest"]):
    def awaiting_decision(self) -> "Requests":
        return self.filter(status=Status.PENDING, deadline__gt=timezone.now())

    def due(self) -> "Requests":
        now = timezone.now()
        return self.filter(models.Q(deadline__lte=now) | models.Q(status=Status.PENDING, escalates_at__lte=now))

    def oldest_first(self) -> list["ApprovalRequest"]:
        """Sort a few requests in Python. To sort them itself, SQLite would walk the whole project's by age."""
        return sorted(self, key=lambda request: request.created_at)

    def tools_named(self, is_wanted: Callable[[str], bool]) -> list[str]:
        """Return those of their tools whose full or bare name is wanted, as a policy would match them."""
        # Not DISTINCT, for which SQLite would walk the whole project's requests by tool.
        tools = sorted({*self.order_by().prefetch_related(None).values_list("tool", flat=True)})
        return [tool for tool in tools if any(map(is_wanted, names_for(tool)))]

    def for_rows(self) -> "Requests":
        return self.select_related("project").prefetch_related("decisions", "policy")


def new_request_id() -> str:
    return f"apr_{secrets.token_hex(12)}"


class ApprovalRequest(models.Model):
    """One call, with exactly these arguments. It keeps the policy that it was opened under."""

    id = models.CharField(primary_key=True, max_length=40, default=new_request_id)
    project = models.ForeignKey(Project, models.PROTECT, related_name="approval_requests", db_index=False)
    kind = models.CharField(max_length=20, choices=Kind, default=Kind.FUNCTION)
    session_id = models.CharField(max_length=ID_LENGTH)
    call_id = models.CharField(max_length=ID_LENGTH)
    turn_id = models.CharField(max_length=ID_LENGTH, blank=True)
    listed = models.BooleanField(default=False)
    """Whether the session's `required_actions` have been seen to hold it."""
    listed_in = models.CharField(max_length=ID_LENGTH, blank=True, default="")
    """The session that lists it, if it was asked about under another name."""
    response_id = models.CharField(max_length=ID_LENGTH, blank=True, default="")
    """The response that it was asked about under, if the call's id is not a provider's.

    In a session that was joined on content, that tells it from the other calls with its id.
    """
    showing = models.CharField(max_length=20, choices=Showing, blank=True, default="")
    item_key = models.CharField(max_length=ID_LENGTH, blank=True)
    """For a call with no id of its own, the one item that this approval covers."""
    tool = models.CharField(max_length=ID_LENGTH)
    arguments_json = models.TextField()
    """With any secrets masked."""
    sealed_arguments = models.TextField(blank=True)
    """The real ones, encrypted, if they differ. They go when the request settles."""
    sealed_text = models.TextField(blank=True, default="")
    """The string that they were sent in, encrypted, if they were. It goes when the request settles."""
    digest = models.CharField(max_length=64)
    """Of the call as it was asked, whatever has been edited since."""
    masked_digest = models.CharField(max_length=64, blank=True)
    """The same, of the call as a capture of it reads."""
    revision = models.PositiveIntegerField(default=0)
    editable = models.JSONField(null=True)
    """The names of the only arguments that its asker can replace. Null if it can replace them all."""
    agent = models.CharField(max_length=ID_LENGTH, blank=True)
    metadata_json = models.TextField(default="null")
    requested_by = models.CharField(max_length=ID_LENGTH, blank=True)
    reason = models.TextField(blank=True)
    asker = models.CharField(max_length=255, blank=True)
    """Empty while no application has asked."""
    later_askers_json = models.TextField(default="[]")
    """What was said of the call by those who asked after it was opened, where that was anything new. See `askers`."""

    policy = models.ForeignKey(PolicyVersion, models.PROTECT, null=True, related_name="+")
    rule = models.CharField(max_length=ID_LENGTH, blank=True)
    fully_evaluated = models.BooleanField(default=False)
    """False if version 1 opened it, which evaluated no bare name and took a stand-in for the agent."""
    approvals_needed = models.PositiveIntegerField(default=1)
    reviewers = models.JSONField(default=list)
    further_rules = models.JSONField(default=list)
    """Other rules that must be met as well, each as its `rule`, `approvals` and `reviewers`."""
    requester_rule = models.CharField(max_length=ID_LENGTH, blank=True, default="", db_default="")
    """A rule that demands a known requester, if any has applied to the call. It need not be the one that decides."""
    limits_json = models.TextField(default="[]", db_default="[]")
    """How much of each limit that counts it was used, when it was last judged."""
    escalate_to = models.JSONField(default=list)
    escalates_at = models.DateTimeField(null=True, db_index=True)
    escalated = models.BooleanField(default=False)
    use_within = models.DurationField()
    report_within = models.DurationField()

    status = models.CharField(max_length=20, choices=Status, default=Status.PENDING)
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    approved_at = models.DateTimeField(null=True)
    released_at = models.DateTimeField(null=True)
    deadline = models.DateTimeField(null=True, db_index=True)
    """When the present status lapses: the time to decide, to claim or to report. Null once it is settled."""
    refusal = models.TextField(blank=True)
    """What the agent is told when the call does not run."""
    claim_digest = models.CharField(max_length=64, blank=True)
    output_json = models.TextField(default="null")

    objects = Requests.as_manager()
    locked_at: datetime | None = None
    holds_totals = False
    """Whether this transaction has the lock under which limits are judged."""

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "session_id", "call_id", "response_id"], name="one_request_per_call"
            )
        ]
        indexes = [
            models.Index(fields=["project", "call_id"], name="requests_by_call"),
            models.Index(fields=["project", "status"], name="requests_by_status"),
            models.Index(fields=["project", "created_at"], name="requests_by_age"),
            models.Index(fields=["project", "tool", "created_at"], name="requests_by_tool"),
            models.Index(fields=["project", "rule", "created_at"], name="requests_by_rule"),
            models.Index(fields=["project", "agent", "created_at"], name="requests_by_agent"),
            models.Index(fields=["project", "released_at"], name="requests_by_release"),
            models.Index(fields=["digest", "created_at"], name="requests_by_arguments"),
            models.Index(fields=["project"], condition=~models.Q(later_askers_json="[]"), name="requests_asked_again"),
        ]

    def get_absolute_url(self) -> str:
        return reverse("approval", args=[self.project.slug, self.id])

    @property
    def arguments(self) -> Any:
        return exact_json.loads(self.arguments_json)

    @property
    def asked_arguments(self) -> Any:
        first_edit = next(iter(self.edits.all()), None) if self.revision else None
        return exact_json.loads(first_edit.replaced_json if first_edit else self.arguments_json)

    @property
    def limits(self) -> list[Json]:
        return list(exact_json.loads(self.limits_json))

    @property
    def rule_names(self) -> list[str]:
        """The rule that decides it, then its further rules."""
        return [self.rule, *(each["rule"] for each in self.further_rules)]

    @property
    def can_be_edited(self) -> bool:
        return self.kind == Kind.FUNCTION and self.editable != []

    @property
    def is_offered(self) -> bool:
        """The gateway has shown the call, and its application has asked about it too and not claimed it yet."""
        return self.status == Status.CLAIMED and self.showing == Showing.OFFERED

    @property
    def waiting_session_id(self) -> str:
        """Where OpenAI takes the answer."""
        return self.listed_in or self.session_id

    @property
    def now(self) -> datetime:
        """All that happens under its lock is timed at the moment when its deadline was checked."""
        return self.locked_at or timezone.now()

    @property
    def askers(self) -> list[Json]:
        first = {name: getattr(self, name) for name in ("session_id", "tool", "agent", "requested_by")}
        return [first | {"metadata": exact_json.loads(self.metadata_json)}, *exact_json.loads(self.later_askers_json)]

    @property
    def is_erased(self) -> bool:
        return not self.digest and self.arguments_json == "null"

    @property
    def shown(self) -> str:
        """The arguments that its rules name in `show`, in a line. Nothing if they name none."""
        rules = read_policy(self.policy.source).rules if self.policy and self.rule and not self.is_erased else ()
        names = dict.fromkeys(name for rule in rules if rule.name in self.rule_names for name in rule.show)
        return named_in_a_line(self.arguments, names) if names else ""

    @property
    def target(self) -> str:
        """The arguments in a line."""
        return "Erased with its session" if self.is_erased else self.shown or all_in_a_line(self.arguments)

    @property
    def votes(self) -> list["Decision"]:
        """Approvals of the arguments as they are now."""
        return [each for each in self.decisions.all() if each.approve and each.revision == self.revision]

    def is_overdue(self, now: datetime) -> bool:
        return self.deadline is not None and self.deadline <= now

    def is_due_to_escalate(self, now: datetime) -> bool:
        return self.status == Status.PENDING and self.escalates_at is not None and self.escalates_at <= now


class Decision(models.Model):
    request = models.ForeignKey(ApprovalRequest, models.PROTECT, related_name="decisions", db_index=False)
    member = models.ForeignKey(Membership, models.PROTECT, related_name="decisions")
    revision = models.PositiveIntegerField()
    approve = models.BooleanField()
    reason = models.TextField(blank=True)
    at = models.DateTimeField()

    class Meta:
        ordering = ["at"]
        constraints = [
            models.UniqueConstraint(fields=["request", "revision", "member"], name="one_decision_per_person")
        ]


class Edit(models.Model):
    request = models.ForeignKey(ApprovalRequest, models.PROTECT, related_name="edits")
    member = models.ForeignKey(Membership, models.PROTECT, related_name="+")
    replaced_json = models.TextField()

    class Meta:
        ordering = ["pk"]


class Release(models.Model):
    """A call that has been claimed. A restore keeps these, although the requests that it rolls back are lost."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    call_id = models.CharField(max_length=ID_LENGTH)
    session_id = models.CharField(max_length=ID_LENGTH, blank=True)
    """Empty if the call's id is a provider's, and so names it in the whole project."""

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "call_id", "session_id"], name="one_release_per_call")
        ]


class Tally(models.Model):
    """What one call adds to one key's total. A restore keeps those of released calls, so it names no other row."""

    class State(models.TextChoices):
        ASKED = "asked"
        """It counts while its request is approved."""
        RELEASED = "released"
        UNASKED = "unasked"
        """It was captured, and ran with no release. It counts only in findings."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="tallies", db_index=False)
    measure = models.CharField(max_length=32)
    key = models.CharField(max_length=64, blank=True)
    """A keyed digest of the measure and the value of `per`. Empty if the call counts under no key."""
    call = models.CharField(max_length=64, db_index=True)
    """Its request's id, or a digest of where it was captured."""
    session_id = models.CharField(max_length=ID_LENGTH, blank=True)
    """Only for one that has no request to be erased by."""
    amount = models.TextField(blank=True)
    """In digits, since SQLite has no exact decimals. Empty if it could not be evaluated, or was erased."""
    state = models.CharField(max_length=10, choices=State, default=State.ASKED)
    at = models.DateTimeField()
    checked = models.BooleanField(default=False)
    """Whether it was held against the total under the lock."""
    erased = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["project", "key", "at"], name="tallies_by_key"),
            models.Index(fields=["project", "measure", "at"], name="tallies_by_age"),
            models.Index(fields=["session_id"], condition=models.Q(state="unasked"), name="tallies_unasked"),
        ]


class Meter(models.Model):
    """How far the project's requests have been tallied for one measure."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="meters", db_index=False)
    measure = models.CharField(max_length=32)
    within = models.DurationField()
    """The longest window that it has been asked for. Older tallies are deleted."""
    read_through = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "measure"], name="one_meter_per_measure")]


class BlindRestore(models.Model):
    """A restore that could not learn which calls had been released since its backup was made."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="blind_restores")
    at = models.DateTimeField(default=timezone.now)


class Freeze(models.Model):
    class Scope(models.TextChoices):
        PROJECT = "project", "The whole project"
        AGENT = "agent", "An agent"
        TOOL = "tool", "A tool"

    project = models.ForeignKey(Project, models.PROTECT, related_name="freezes", db_index=False)
    scope = models.CharField(max_length=20, choices=Scope)
    name = models.CharField(max_length=ID_LENGTH, blank=True)
    reason = models.TextField()
    by = models.CharField(max_length=255)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "scope", "name"], name="one_freeze_per_subject")]

    def __str__(self) -> str:
        return f"the {self.scope} {self.name}".strip()


class Webhook(models.Model):
    """Where a project's decisions are announced."""

    project = models.OneToOneField(Project, models.PROTECT, related_name="decision_webhook")
    url = models.CharField(max_length=2000)
    sealed_secret = models.TextField()
