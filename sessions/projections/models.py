"""Everything here is derived from the log, and `watchbill rebuild` makes it again.

`sessions.domain.rows` says what each field means.
"""

from collections import Counter
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

from django.db import models
from django.urls import reverse
from django.utils import timezone

from sessions.access.models import Project
from sessions.domain import exact_json, rows
from sessions.domain.call_ids import ANSWERED_KINDS, Place
from sessions.domain.facts import SessionFacts, SubagentFacts, TurnFacts
from sessions.domain.lazy_packing import structure
from sessions.domain.merging import Facts, ItemContent
from sessions.domain.money import ZERO
from sessions.domain.notes import NoteFacts
from sessions.domain.records import short_address
from sessions.domain.rows import Verdict
from sessions.domain.steps import Step, ToolCall
from sessions.domain.times import seconds_between, to_datetime
from sessions.domain.usage import Usage
from sessions.formats.registry import RUNTIMES
from sessions.infrastructure import sql
from sessions.infrastructure.compression import decompress
from sessions.log.models import Stream
from sessions.projections import contents
from sessions.projections.money import MoneyField

R = TypeVar("R", bound=rows.Row)

SILENCE_BEFORE_CUT_OFF = timedelta(minutes=30)
ONLY_PLUMBING = models.Q(runtime=rows.OPENTELEMETRY, task_count=0)
"""The sessions that are traces with no model, agent or tool."""


def short_text() -> "models.CharField[str, str]":
    """Kept short on the way in. The column has no limit, which a prefix could pass and only PostgreSQL would hold."""
    return models.CharField(default="")


def as_row(kind: type[R], fields: dict[str, Any]) -> R:
    """A table's row as the domain's."""
    packed = fields.get("packed_state")
    return structure(fields | exact_json.loads(decompress(packed).decode()) if packed else fields, kind)


class Merged(models.Model):
    """A thing that the provider names. Its facts are packed, and the columns hold what queries need of them."""

    key = short_text()
    packed_state = models.BinaryField(default=b"")

    class Meta:
        abstract = True

    def unpacked(self, kind: type[R]) -> R:
        return as_row(kind, vars(self) | {"packed_state": self.packed_state})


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


class Session(Merged, Spend):
    project = models.ForeignKey(Project, models.PROTECT, related_name="sessions", db_index=False)
    stream = models.OneToOneField(Stream, models.PROTECT, related_name="session")
    runtime = models.CharField(max_length=20, default=rows.AGENTS_API)
    title = short_text()
    status = short_text()
    verdict = models.CharField(max_length=30, choices=Verdict.choices(), default=Verdict.UNFINISHED.value)
    agent = short_text()
    model = short_text()
    instructions_version = short_text()
    tools_version = short_text()
    skills_version = short_text()
    environment_type = short_text()
    environment_key = short_text()
    started_at = models.DateTimeField(default=timezone.now)
    last_seen_at = models.DateTimeField(null=True)
    last_active_at = models.DateTimeField(null=True)
    provider_clock = models.BigIntegerField(default=0)
    active_seconds = models.BigIntegerField(default=0)
    task_count = models.IntegerField(default=0)
    item_count = models.IntegerField(default=0)
    subagent_count = models.IntegerField(default=0)
    service_limit_cents = models.BigIntegerField(null=True)
    service_spent_cents = models.BigIntegerField(null=True)
    held = models.BooleanField(default=False)
    inherits_erasure = models.BooleanField(default=False)
    erased_at = models.DateTimeField(null=True)
    findings_due_at = models.DateTimeField(null=True)
    cached_percent = models.SmallIntegerField(null=True)
    could_hit_cache = models.BooleanField(default=False)
    cache_to_compare = models.BooleanField(default=False)
    usual_cached_percent = models.SmallIntegerField(null=True)
    merge_fault = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_session_per_key")]
        indexes = [
            # What follows `id` in these lets the list filter and sort without reading the far wider rows.
            models.Index(
                fields=[
                    *("project", "started_at", "id"),
                    *("runtime", "environment_type", "task_count", "total_cost", "active_seconds"),
                ],
                name="sessions_by_start",
            ),
            models.Index(fields=["project", "environment_key"], name="sessions_by_environment"),
            models.Index(
                fields=["project", "verdict", "started_at", "id", "agent", "model"], name="sessions_by_verdict"
            ),
            models.Index(fields=["project", "model", "started_at", "id", "agent"], name="sessions_by_model"),
            models.Index(fields=["project", "runtime", "task_count"], condition=ONLY_PLUMBING, name="plumbing_traces"),
            models.Index(fields=["project", "environment_type"], name="sessions_by_environment_type"),
            models.Index(fields=["project", "last_active_at", "agent", "id"], name="sessions_by_activity"),
            models.Index(
                fields=[
                    *("project", "agent", "started_at", "id"),
                    *("model", "instructions_version", "tools_version", "skills_version"),
                ],
                name="session_versions",
            ),
            models.Index(
                fields=["project", "started_at"],
                condition=models.Q(service_limit_cents__isnull=False),
                name="sessions_with_a_limit",
            ),
            models.Index(
                fields=["findings_due_at"], condition=models.Q(findings_due_at__isnull=False), name="findings_due"
            ),
            models.Index(
                fields=["project", "agent", "model", "started_at"],
                condition=models.Q(cache_to_compare=True),
                name="caches_to_compare",
            ),
            models.Index(
                fields=["project"], condition=models.Q(inherits_erasure=True, erased_at=None), name="sessions_to_erase"
            ),
            models.Index(
                fields=["project", "last_seen_at"],
                condition=models.Q(erased_at=None, held=False, last_seen_at__isnull=False),
                name="sessions_by_last_record",
            ),
            models.Index(
                fields=["project", "last_seen_at"],
                condition=models.Q(status="requires_action"),
                name="sessions_waiting",
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("session", args=[self.project.slug, self.key])

    @cached_property
    def row(self) -> rows.Session:
        return self.unpacked(rows.Session)

    @property
    def facts(self) -> SessionFacts:
        return self.row.facts

    @property
    def step_count(self) -> int:
        return self.item_count and self.item_count - self.parts_of_calls.total()

    @cached_property
    def parts_of_calls(self) -> Counter[int | None]:
        """By turn's row, how many items are no step: a call's result, and the provider's question and its answer."""
        ours = f"FROM {Item._meta.db_table} WHERE session_id = {self.pk:d}"
        of_a_call = f"call_id IN (SELECT call_id {ours} AND call_id != '' AND kind IN %s)"
        parts = f"kind = 'result' AND {of_a_call} OR kind = 'consent' AND (call_id = '' OR {of_a_call})"
        statement = f"SELECT turn_id, count(*) {ours} AND ({parts}) GROUP BY turn_id"
        return Counter(dict(sql.fetch(statement, list(ANSWERED_KINDS), ["mcp"])))

    def may_have_notes(self, *kinds: str) -> bool:
        """Most sessions have none of most kinds, which saves a page that many queries."""
        return not set(kinds).isdisjoint(self.row.note_kinds)

    @property
    def runs_on_model_api(self) -> bool:
        return self.runtime in rows.MODEL_APIS

    @property
    def runtime_title(self) -> str:
        return RUNTIMES.get(self.runtime, self.runtime)

    @property
    def is_empty(self) -> bool:
        """Until its first batch has been projected. There is then nothing of it to look for."""
        return self.last_seen_at is None

    @property
    def display_title(self) -> str:
        return self.title or ("Erased" if self.erased_at else "Untitled session")

    @property
    def task_verdicts(self) -> dict[str, int]:
        """How many of its tasks have each verdict."""
        return {each.value: count for each in Verdict if (count := self.row.task_sums.get(each))}

    @property
    def outranked_trouble(self) -> tuple[str, int] | None:
        """The verdict and the number of tasks that went wrong, where an unfinished or cancelled one hides them."""
        if self.task_count < 2 or self.verdict not in (Verdict.UNFINISHED, Verdict.CANCELLED):
            return None
        return next((pair for pair in self.task_verdicts.items() if pair[0] in rows.WENT_WRONG), None)

    @property
    def unfinished_as(self) -> str:
        """How to show work with no recorded end."""
        if self.last_active_at is None or timezone.now() - self.last_active_at > SILENCE_BEFORE_CUT_OFF:
            return "cut_off"
        return {"requires_action": "waiting", "in_progress": "running"}.get(self.status, "unfinished")


class Alias(models.Model):
    """Another id of a session: a response in it, or a session that was joined to it. A rebuild keeps these."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="aliases", db_index=False)
    key = short_text()
    session_key = short_text()
    by_content = models.BooleanField(default=False)
    """Only a resent history puts it in this session, and someone else's could be the same."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_session_per_alias")]
        indexes = [
            models.Index(fields=["project", "session_key"], name="aliases_by_session"),
            models.Index(fields=["project", "session_key"], condition=models.Q(by_content=True), name="content_joins"),
        ]


class Label(models.Model):
    """One pair of a session's metadata."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="labels", db_index=False)
    name = short_text()
    value = models.CharField(max_length=512)

    class Meta:
        indexes = [
            models.Index(fields=["name", "value"], name="labels_by_value"),
            models.Index(fields=["session", "name", "value"], name="labels_by_session"),
        ]


class ModelChoice(models.Model):
    """The session's model and tier at one moment. Turns name neither, and both can change between turns."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="model_choices")
    at = models.BigIntegerField()
    during_turn = models.BooleanField()
    model = short_text()
    tier = short_text()


class Task(Spend):
    """A root turn with all the subagent turns that it caused."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="tasks", db_index=False)
    project = models.ForeignKey(Project, models.PROTECT, related_name="tasks", db_index=False)
    agent = short_text()
    """Its session's, repeated so that an index alone gives each agent's figures."""
    key = short_text()
    title = short_text()
    status = short_text()
    verdict = models.CharField(max_length=30, choices=Verdict.choices(), default=Verdict.UNFINISHED.value)
    reasons = models.JSONField(default=list)
    turn_count = models.IntegerField(default=0)
    dated_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    seconds = models.BigIntegerField(default=0)
    duration_ms = models.BigIntegerField(null=True)
    model = short_text()
    tier = short_text()
    cache_ttl = short_text()
    key_name = short_text()
    usage_complete = models.BooleanField(default=False)
    subagents_added = models.BooleanField(default=False)
    usage_by_model = models.JSONField(default=dict)
    usage_by_subagent = models.JSONField(default=list)
    calls = models.JSONField(default=dict)
    requests = models.JSONField(default=list)
    settled = models.JSONField(null=True)
    containers = models.JSONField(default=dict)
    container_shares = models.JSONField(default=dict)
    extras = models.JSONField(default=list)
    unpriced = models.JSONField(default=list)
    erased = models.BooleanField(default=False)
    fees = models.JSONField(default=list)
    checked = models.BooleanField(default=False)
    searches = models.IntegerField(default=0)
    page_visits = models.IntegerField(default=0)
    skill_uses = models.JSONField(default=list)
    metered_micros = models.BigIntegerField(null=True)
    metered_until = models.DateTimeField(null=True)
    minimum_minutes = models.BigIntegerField(default=0)
    cost_notes = models.JSONField(default=list)
    cost_by_model = models.JSONField(null=True)
    cache_savings = MoneyField(default=ZERO)
    delegated_cost = MoneyField(default=ZERO)
    minimum_cost = MoneyField(default=ZERO)
    quarter_hour = models.IntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "key"], name="one_task_per_key")]
        indexes = [
            models.Index(fields=["session", "dated_at"], name="tasks_in_order"),
            models.Index(fields=["project", "dated_at"], name="tasks_by_day"),
            # It holds all that the pages of figures add up, so that they need not read the far wider rows.
            models.Index(
                fields=[
                    *("project", "quarter_hour", "session", "agent", "verdict", "model", "turn_count", "cost_complete"),
                    *("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "container_minutes"),
                    *("token_cost", "container_cost", "tool_cost", "total_cost", "high_cost"),
                    *("cache_savings", "delegated_cost", "minimum_cost", "duration_ms"),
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
        if self.key == rows.UNATTRIBUTED:
            return "Subagent work whose task is not in the capture"
        return self.title or ("Erased" if self.erased else f"Task …{self.key[-6:]}")


class Turn(Merged):
    session = models.ForeignKey(Session, models.CASCADE, related_name="turns", db_index=False)
    task_key = short_text()
    subagent_key = short_text()
    traced = models.BooleanField(default=False)
    model = short_text()
    follows = short_text()
    awaits = models.BooleanField(default=False)
    named_task = short_text()
    streamed = models.BooleanField(default=False)
    status = short_text()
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

    @cached_property
    def row(self) -> rows.Turn:
        return self.unpacked(rows.Turn)

    @property
    def facts(self) -> TurnFacts:
        return self.row.facts

    @property
    def usage(self) -> Usage | None:
        return self.row.usage

    @property
    def revisions(self) -> list[tuple[datetime, Usage]]:
        return [(to_datetime(at), usage) for at, usage in self.row.revisions]


class Subagent(Merged):
    session = models.ForeignKey(Session, models.CASCADE, related_name="subagents", db_index=False)
    name = short_text()
    status = short_text()
    parent_key = short_text()
    opened_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "key"], name="one_subagent_per_key")]

    @cached_property
    def facts(self) -> SubagentFacts:
        return self.unpacked(rows.Subagent).facts

    @property
    def display_name(self) -> str:
        return self.name or ("Subagent" if self.pk else "Subagent not in the capture")


class Item(models.Model):
    """What lists and filters need of an item. Its content stays in the log."""

    ORDER = ("seen_at", "position", "key")

    key = short_text()
    session = models.ForeignKey(Session, models.CASCADE, related_name="items", db_index=False)
    turn = models.ForeignKey(Turn, models.DO_NOTHING, null=True, related_name="items")
    kind = models.CharField(max_length=20)
    title = short_text()
    outcome = models.CharField(max_length=20)
    problem = short_text()
    action = models.BigIntegerField(null=True)
    tool = short_text()
    call_id = short_text()
    seen_at = models.BigIntegerField()
    position = models.BigIntegerField()
    listed_at = models.BigIntegerField(null=True)
    output_index = models.IntegerField(null=True)
    slot = models.BigIntegerField(null=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    duration_ms = models.IntegerField(null=True)
    records = models.JSONField(default=list)
    delta_ranges = models.JSONField(default=list)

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
    def is_input(self) -> bool:
        """Whether it came with its turn's request, and not from the model."""
        return (self.output_index or 0) < 0

    @property
    def place(self) -> Place:
        return Place(self.turn.key, self.turn.follows, self.is_input) if self.turn else Place()

    @cached_property
    def content(self) -> ItemContent:
        return contents.read_contents([self])[0]

    @property
    def step(self) -> Step:
        return self.content.step

    @property
    def call(self) -> ToolCall:
        return self.content.call

    @cached_property
    def streamed_text(self) -> str | None:
        return contents.read_streamed_texts([self])[0] if self.delta_ranges else None

    @property
    def record_number(self) -> int:
        return short_address(self.records[0], self.session.stream_id) + 1

    @property
    def seconds(self) -> float | None:
        if self.duration_ms is not None:
            return self.duration_ms / 1000
        return seconds_between(self.started_at, self.ended_at)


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

    @cached_property
    def facts(self) -> NoteFacts:
        return self.unpacked(rows.Note).facts

    def facts_as(self, kind: type[Facts]) -> Facts:
        assert isinstance(self.facts, kind)
        return self.facts

    @property
    def record_number(self) -> int:
        return short_address(self.record, self.session.stream_id) + 1


class Fingerprint(models.Model):
    """Which records a session already has."""

    pk = models.CompositePrimaryKey("session_id", "value")
    session = models.ForeignKey(Session, models.DO_NOTHING, db_index=False, db_constraint=False, related_name="+")
    value = models.BinaryField()
