"""Everything here is derived from the log, and `watchbill rebuild` makes it again."""

from datetime import datetime, timedelta
from functools import cached_property

from django.db import models
from django.urls import reverse
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.facts import Stage, Usage
from sessions.domain.merging import State
from sessions.domain.times import to_datetime
from sessions.formats.openai_items import Step, read_step
from sessions.log.models import Stream
from sessions.projections.money import ZERO, MoneyField

SILENCE_BEFORE_CUT_OFF = timedelta(minutes=30)


class Verdict(models.TextChoices):
    """Worst first."""

    UNFINISHED = "unfinished", "Unfinished"
    FAILED = "failed", "Failed"
    CANCELLED = "cancelled", "Cancelled"
    COMPLETED_WITH_ERRORS = "completed_with_errors", "Completed with errors"
    COMPLETED = "completed", "Completed"


class Runtime(models.TextChoices):
    AGENTS_API = "agents_api", "Agents API"
    RESPONSES = "responses", "Responses API"
    AGENTS_SDK = "agents_sdk", "Agents SDK"


def short_text() -> "models.CharField[str, str]":
    """Kept short on the way in. The column has no limit, which a prefix could pass and only PostgreSQL would hold."""
    return models.CharField(default="")


class Merged(models.Model):
    """A thing that the provider names. Its other columns are read off `state` for querying."""

    key = short_text()
    packed_state = models.BinaryField(default=b"")

    class Meta:
        abstract = True

    @cached_property
    def state(self) -> State:
        return State(self.packed_state)


class Spend(models.Model):
    """Token counts, null while none is known, and costs."""

    input_tokens = models.BigIntegerField(null=True)
    cached_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    reasoning_tokens = models.BigIntegerField(null=True)
    container_minutes = models.BigIntegerField(default=0)
    token_cost = MoneyField(default=ZERO)
    container_cost = MoneyField(default=ZERO)
    tool_cost = MoneyField(default=ZERO)
    total_cost = MoneyField(default=ZERO)
    high_cost = MoneyField(default=ZERO)
    cost_complete = models.BooleanField(default=False)

    class Meta:
        abstract = True

    @property
    def usage(self) -> Usage | None:
        return None if self.input_tokens is None else Usage(*(getattr(self, name) for name in Usage._fields))

    @usage.setter
    def usage(self, usage: Usage | None) -> None:
        for name in Usage._fields:
            setattr(self, name, getattr(usage, name, None))


class Session(Merged, Spend):
    project = models.ForeignKey(Project, models.PROTECT, related_name="sessions", db_index=False)
    stream = models.OneToOneField(Stream, models.PROTECT, related_name="session")
    runtime = models.CharField(max_length=20, choices=Runtime, default=Runtime.AGENTS_API)
    title = short_text()
    status = short_text()
    verdict = models.CharField(max_length=30, choices=Verdict, default=Verdict.UNFINISHED)
    agent = short_text()
    model = short_text()
    environment_type = short_text()
    environment_key = short_text()
    """Set only where OpenAI hosts the environment, and so charges for it."""
    started_at = models.DateTimeField(default=timezone.now)
    last_seen_at = models.DateTimeField(null=True)
    provider_clock = models.BigIntegerField(default=0)
    """The latest time that the provider has stated so far, which dates the events that state none."""
    active_seconds = models.BigIntegerField(default=0)
    task_count = models.IntegerField(default=0)
    item_count = models.IntegerField(default=0)
    subagent_count = models.IntegerField(default=0)
    service_limit_cents = models.BigIntegerField(null=True)
    service_spent_cents = models.BigIntegerField(null=True)
    """From the session's `spend_control` at OpenAI."""
    held = models.BooleanField(default=False)
    inherits_erasure = models.BooleanField(default=False)
    """It has turned out to be part of a session that was erased."""
    erased_at = models.DateTimeField(null=True)
    merge_fault = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_session_per_key")]
        indexes = [
            models.Index(fields=["project", "started_at", "id"], name="sessions_by_start"),
            models.Index(fields=["project", "environment_key"], name="sessions_by_environment"),
            models.Index(fields=["project", "verdict"], name="sessions_by_verdict"),
            models.Index(fields=["project", "agent", "model", "environment_type"], name="sessions_by_setup"),
        ]

    def get_absolute_url(self) -> str:
        return reverse("session", args=[self.project.slug, self.key])

    @property
    def is_empty(self) -> bool:
        """Until its first batch has been derived. There is then nothing of it to look for."""
        return self.last_seen_at is None

    @property
    def display_title(self) -> str:
        return self.title or ("Erased" if self.erased_at else "Untitled session")

    @property
    def unfinished_as(self) -> str:
        """How to show work with no recorded end."""
        if self.last_seen_at is None or timezone.now() - self.last_seen_at > SILENCE_BEFORE_CUT_OFF:
            return "cut_off"
        return {"requires_action": "waiting", "in_progress": "running"}.get(self.status, "unfinished")


class Alias(models.Model):
    """Another id of a session: a response in it, or a session that was joined to it. A rebuild keeps these."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="aliases", db_index=False)
    key = short_text()
    session_key = short_text()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_session_per_alias")]
        indexes = [models.Index(fields=["project", "session_key"], name="aliases_by_session")]


class Label(models.Model):
    """One pair of a session's metadata."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="labels")
    name = short_text()
    value = models.CharField(max_length=512)

    class Meta:
        indexes = [models.Index(fields=["name", "value"], name="labels_by_value")]


class ModelChoice(models.Model):
    """The session's model and tier at one moment. Turns name neither, and both can change between turns."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="model_choices")
    at = models.BigIntegerField()
    during_turn = models.BooleanField()
    model = short_text()
    tier = short_text()


class Task(Spend):
    """A root turn with all the subagent turns that it caused."""

    UNATTRIBUTED = "unattributed"
    """The key of the task that holds work and tokens whose root turn is not in the capture."""
    COMPACTION = "Compaction of the context"
    """The title of a task that is only that, and so has no request to be named after."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="tasks", db_index=False)
    project = models.ForeignKey(Project, models.PROTECT, related_name="tasks", db_index=False)
    key = short_text()
    title = short_text()
    status = short_text()
    verdict = models.CharField(max_length=30, choices=Verdict, default=Verdict.UNFINISHED)
    reasons = models.JSONField(default=list)
    turn_count = models.IntegerField(default=0)
    dated_at = models.DateTimeField()
    """Its start if that is known, and otherwise the nearest known time. It is charged on this day."""
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    seconds = models.BigIntegerField(default=0)
    model = short_text()
    tier = short_text()
    cache_ttl = short_text()
    usage_complete = models.BooleanField(default=False)
    subagents_added = models.BooleanField(default=False)
    """The root's count was too small to include its subagents', so theirs were added to it."""
    usage_by_model = models.JSONField(default=dict)
    """The part of its tokens that subagents used, where a trace names their models."""
    usage_by_subagent = models.JSONField(default=list)
    """Each as the subagent's id, its model if a trace names it, and its counts."""
    calls = models.JSONField(default=dict)
    """How many times each function and MCP tool completed."""
    requests = models.JSONField(default=list)
    """Where each turn is one model request: its subagent, model, tier, counts and cache writes."""
    containers = models.JSONField(default=dict)
    """By id, each container that its responses used: its memory if that is stated, and when it was in use."""
    container_shares = models.JSONField(default=dict)
    """By id: its minutes, how many of them the minimum adds, the memory, and whether an earlier task used it."""
    erased = models.BooleanField(default=False)
    fees = models.JSONField(default=list)
    """Names and amounts that the application reported."""
    checked = models.BooleanField(default=False)
    """Whether the application checked the work."""
    searches = models.IntegerField(default=0)
    page_visits = models.IntegerField(default=0)
    metered_micros = models.BigIntegerField(null=True)
    """The environment's active time up to the end of this task, from which the next task's minutes follow."""
    metered_until = models.DateTimeField(null=True)
    minimum_minutes = models.BigIntegerField(default=0)
    """What the container minimum adds to its minutes. Negative for a later task that uses some of them up."""
    cost_notes = models.JSONField(default=list)
    cost_by_model = models.JSONField(null=True)
    """The total and the high estimate of subagents' tokens, for each model other than the task's own."""
    cache_savings = MoneyField(default=ZERO)
    delegated_cost = MoneyField(default=ZERO)
    minimum_cost = MoneyField(default=ZERO)
    quarter_hour = models.IntegerField(default=0)
    """Of `dated_at`, so that the database can add up a day in any time zone."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "key"], name="one_task_per_key")]
        indexes = [
            models.Index(fields=["session", "dated_at"], name="tasks_in_order"),
            models.Index(fields=["project", "dated_at"], name="tasks_by_day"),
            # It holds all that the cost pages add up, so that they need not read the far wider rows.
            models.Index(
                fields=[
                    *("project", "quarter_hour", "session", "verdict", "model", "turn_count", "cost_complete"),
                    *("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "container_minutes"),
                    *("token_cost", "container_cost", "tool_cost", "total_cost", "high_cost"),
                    *("cache_savings", "delegated_cost", "minimum_cost"),
                ],
                name="task_spending",
            ),
            models.Index(
                fields=["project", "quarter_hour"],
                condition=models.Q(cost_by_model__isnull=False),
                name="tasks_of_several_models",
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("session", args=[self.session.project.slug, self.session.key], query={"task": self.key})

    @cached_property
    def recovered_items(self) -> set[str]:
        return {reason["item_id"] for reason in self.reasons if reason["code"] == "recovered"}

    @property
    def display_title(self) -> str:
        if not self.turn_count:
            return "Tokens reported only for the whole session"
        if self.key == self.UNATTRIBUTED:
            return "Subagent work whose task is not in the capture"
        return self.title or ("Erased" if self.erased else f"Task …{self.key[-6:]}")


class Turn(Merged):
    session = models.ForeignKey(Session, models.CASCADE, related_name="turns", db_index=False)
    task_key = short_text()
    subagent_key = short_text()
    traced = models.BooleanField(default=False)
    """Whether a trace names a subagent turn's task. Otherwise the task is inferred."""
    model = short_text()
    follows = short_text()
    awaits = models.BooleanField(default=False)
    named_task = short_text()
    streamed = models.BooleanField(default=False)
    status = short_text()
    """Empty for a placeholder: a turn that items name but that is not in the capture."""
    dated_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    item_count = models.IntegerField(default=0)
    trouble_count = models.IntegerField(default=0)
    searches = models.IntegerField(default=0)
    page_visits = models.IntegerField(default=0)
    calls = models.JSONField(default=dict)

    class Meta:
        # The key comes first so that an item which names no session can find its turn.
        constraints = [models.UniqueConstraint(fields=["key", "session"], name="one_turn_per_key")]
        indexes = [
            models.Index(fields=["session", "task_key"], name="turns_by_task"),
            models.Index(fields=["session", "dated_at"], name="turns_in_order"),
        ]

    @property
    def usage(self) -> Usage | None:
        return usage_in(self.state, "usage")

    @property
    def revisions(self) -> list[tuple[datetime, Usage]]:
        """Each count that it has had, with when that was first seen."""
        counts = [(at, name.split()[1:]) for name, at in self.state.values.items() if name.startswith("count ")]
        return sorted((to_datetime(at), Usage(*map(int, count))) for at, count in counts)


class Subagent(Merged):
    session = models.ForeignKey(Session, models.CASCADE, related_name="subagents", db_index=False)
    name = short_text()
    status = short_text()
    parent_key = short_text()
    opened_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "key"], name="one_subagent_per_key")]

    @property
    def display_name(self) -> str:
        return self.name or ("Subagent" if self.pk else "Subagent not in the capture")


class Item(Merged):
    ORDER = ("seen_at", "position", "key")

    session = models.ForeignKey(Session, models.CASCADE, related_name="items", db_index=False)
    turn = models.ForeignKey(Turn, models.DO_NOTHING, null=True, related_name="items")
    kind = models.CharField(max_length=20)
    title = short_text()
    outcome = models.CharField(max_length=20)
    problem = short_text()
    action = models.BigIntegerField(null=True)
    """A digest of what was attempted, equal for tries of the same command or call."""
    tool = short_text()
    call_id = short_text()
    seen_at = models.BigIntegerField()
    position = models.BigIntegerField()
    listed_at = models.BigIntegerField(null=True)
    """When a list of its turn's items last gave it its place, which then outranks the order of arrival."""
    output_index = models.IntegerField(null=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    duration_ms = models.IntegerField(null=True)
    has_drafts = models.BooleanField(default=False)
    record = models.BigIntegerField(default=0)
    """The ordinal, in the session's stream, of the record that last told us something about it."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "key"], name="one_item_per_key")]
        indexes = [
            models.Index(fields=["call_id", "session"], condition=~models.Q(call_id=""), name="items_by_call"),
        ]

    def get_absolute_url(self) -> str:
        return reverse("session", args=[self.session.project.slug, self.session.key], query={"step": self.key})

    @property
    def happened_at(self) -> datetime | None:
        """As nearly as is known."""
        return self.started_at or self.ended_at or (self.turn.dated_at if self.turn else None)

    @property
    def step(self) -> Step:
        # A finished item may state no status, which leaves the one that it had while under way.
        outdated = self.state.stage("status") < self.state.stage("type") == Stage.FINAL
        return read_step(self.state.values | {"status": None} if outdated else self.state.values)

    @property
    def seconds(self) -> float | None:
        if self.duration_ms is not None:
            return self.duration_ms / 1000
        return seconds_between(self.started_at, self.ended_at)


class Draft(models.Model):
    """Text streamed for an item, kept until the finished item arrives with its own."""

    item = models.ForeignKey(Item, models.CASCADE, related_name="drafts")
    at = models.BigIntegerField()
    part = models.IntegerField()
    whole = models.BooleanField()
    text = models.TextField()


class Note(Merged):
    """An artifact, evaluation, trace, gap, check, fee, notice or step of an approval."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="notes", db_index=False)
    kind = models.CharField(max_length=30)
    turn_key = short_text()
    task_key = short_text()
    call_id = short_text()
    at = models.DateTimeField()
    record = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "kind", "key"], name="one_note_per_key")]
        indexes = [
            models.Index(fields=["at"], condition=models.Q(kind="budget"), name="budget_notes"),
            models.Index(fields=["call_id"], condition=models.Q(kind="approval"), name="approval_notes_by_call"),
        ]


def usage_in(state: State, name: str) -> Usage | None:
    counts = state.get(name)
    return Usage(*counts) if counts else None


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if start and end and end >= start else None
