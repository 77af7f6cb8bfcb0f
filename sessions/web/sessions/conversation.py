"""A task as the chat that it was: what the user and the root agent said, and the work between in folds."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby

from sessions.domain.exact_json import parsed
from sessions.domain.notes import ApprovalStep
from sessions.domain.rows import AGENTS_SDK, OPENTELEMETRY
from sessions.domain.steps import APPLY_PATCH, Block, Message, Outcome
from sessions.domain.terminal_codes import without_terminal_codes
from sessions.domain.times import seconds_between
from sessions.projections.comments import StepComment
from sessions.projections.contents import with_content, with_streamed_text
from sessions.projections.family import ROOT
from sessions.projections.models import Item, Note, Task, Turn
from sessions.web.sessions.markdown import as_html
from sessions.web.sessions.outline import Branch, Outline, Placed, Row, items_by_id, placed_in
from sessions.web.sessions.step_parts import outcome_of
from sessions.web.sessions.timings import timing_of

MESSAGE_KINDS = ("user", "message", "answer")
FIRST_MESSAGES, LAST_MESSAGES = 10, 20
"""Of one task. Those between are folded with the work."""
LONGEST_MESSAGE, LONGEST_PAGE = 20_000, 200_000
"""In characters. Long messages are cut to the same length, so that a page's fit."""
_NOT_APPROVED = ("denied", "expired", "withdrawn")
_NOUNS = {
    "command": ("command", "commands"),
    "patch": ("patch", "patches"),
    **dict.fromkeys(("function", "mcp", "hosted"), ("tool call", "tool calls")),
    **dict.fromkeys(("search", "files"), ("search", "searches")),
    "page": ("web page", "web pages"),
    "code": ("code run", "code runs"),
    "browser": ("browser step", "browser steps"),
    "image": ("image", "images"),
    "subagent": ("subagent", "subagents"),
    **dict.fromkeys(("delegation", "coordination"), ("step between agents", "steps between agents")),
    "compaction": ("compaction", "compactions"),
    **dict.fromkeys(MESSAGE_KINDS, ("message", "messages")),
    "context": ("instruction", "instructions"),
    "reasoning": ("reasoning step", "reasoning steps"),
}
_OTHER = ("other step", "other steps")
_ORDER = [*dict.fromkeys(_NOUNS.values()), _OTHER]

Approvals = Mapping[str, list[Note]]
"""The steps of each approval, by the call that it is about."""


@dataclass
class Said:
    item: Item
    speaker: str = ""
    """Empty for the session's own agent."""
    limit: int = LONGEST_MESSAGE

    def __post_init__(self) -> None:
        blocks = self.item.step.shown_blocks
        written = [each for each in blocks if each.style == "prose" and not each.heading]
        self.whole = "\n\n".join(each.text for each in written) or self.item.streamed_text or ""
        self.other_blocks: list[Block] = [each for each in blocks if each not in written]

    @property
    def text(self) -> str:
        return without_terminal_codes(self.whole[: self.limit])

    @property
    def cut_short(self) -> bool:
        return len(self.whole) > self.limit

    @property
    def structured(self) -> object:
        """An answer in JSON, which Markdown would garble."""
        value = parsed(self.text) if self.text.lstrip().startswith(("{", "[")) else None
        return value if isinstance(value, dict | list) else None

    @property
    def html(self) -> str:
        return as_html(self.text)


@dataclass
class Work:
    key: str
    """Short, since a live page sends those of all its folds in a header."""
    entries: list[Row]
    """The root agent's rows, not yet filled in."""
    counts: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    recovered: int = 0
    refused: int = 0
    waiting: int = 0
    seconds: float | None = None
    rows: list[Row] = field(default_factory=list)
    """Those on show, if it is open."""

    @property
    def summary(self) -> str:
        named = Counter[tuple[str, str]]()
        for kind, count in self.counts.items():
            named[_NOUNS.get(kind, _OTHER)] += count
        counted = ((named[nouns], nouns) for nouns in _ORDER if named[nouns])
        return ", ".join(f"{count:,} {nouns[count != 1]}" for count, nouns in counted)


@dataclass
class Exchange:
    task: Task
    outline: Outline
    parts: list[Said | Work]
    comments: list[StepComment] = field(default_factory=list)

    @property
    def works(self) -> list[Work]:
        return [each for each in self.parts if isinstance(each, Work)]

    @property
    def turns(self) -> list[Turn]:
        """Of the agents that talk to the user."""
        return [*self.outline.root_turns, *(turn for each in speakers(self.outline) for turn in each.turns)]

    @property
    def failed_requests(self) -> list[Turn]:
        """They are not steps, so no fold counts them."""
        return [turn for turn in self.turns if turn.status == "failed" and turn.key != self.task.key]

    @property
    def has_request(self) -> bool:
        return any(isinstance(each, Said) and each.item.kind == "user" for each in self.parts)


def exchanges(outlines: list[Outline], approvals: Approvals) -> list[Exchange]:
    """Only messages are read from the log, all of them together."""
    placed = placed_in([turn for outline in outlines for turn in _turns_to_read(outline)])
    entries = [_entries(outline, placed) for outline in outlines]
    names = {turn.pk: each.subagent.name for outline in outlines for each in speakers(outline) for turn in each.turns}
    items = items_by_id([pk for rows in entries for pk in _messages_to_show(rows)])
    said, context = dict[int, Said](), set[int]()
    for item in with_content(with_streamed_text(list(items.values()))):
        if isinstance(item.step, Message) and item.step.is_context:
            context.add(item.pk)
        elif (
            (each := Said(item, names.get(item.turn_id or 0, ""))).whole
            or each.other_blocks
            or item.outcome == Outcome.OPEN
        ):
            said[item.pk] = each
    _share_the_page(list(said.values()))
    found = [
        Exchange(each.task, each, list(_parts(each.task, rows, said)))
        for each, rows in zip(outlines, entries, strict=True)
    ]
    for exchange in found:
        for work in exchange.works:
            _count(work, context)
            _count_troubles(work, exchange.outline, placed, approvals)
        _time(exchange)
    return found


def speakers(outline: Outline) -> list[Branch]:
    """The subagents that talk to the user, where the root is only a workflow that hands the chat between them."""
    runtime = outline.task.session.runtime
    only_wraps = runtime == OPENTELEMETRY and not any(turn.facts.request for turn in outline.root_turns)
    return outline.children[ROOT] if runtime == AGENTS_SDK or only_wraps else []


def _turns_to_read(outline: Outline) -> list[Turn]:
    """Other subagents are only counted, so their steps matter only if something went wrong."""
    troubled = (each for each in outline.branches.values() if each.troubles)
    return [*outline.root_turns, *(turn for each in (*speakers(outline), *troubled) for turn in each.turns)]


def _entries(outline: Outline, placed: dict[int, list[Placed]]) -> list[Row]:
    own = outline.entries(ROOT, placed)
    if not speakers(outline):
        return _answer_last(own)
    rows = [
        each
        for row in own
        for each in (outline.entries(row.subject.subagent.key, placed) if row.kind == "subagent" else [row])
    ]
    # A workflow and its agents can each record the same request, and the same answer.
    messages = [row.subject for row in rows if row.kind == "item" and row.subject.kind in MESSAGE_KINDS]
    titles = dict(Item.objects.filter(pk__in=[each.pk for each in messages]).values_list("pk", "title"))
    root = {turn.pk for turn in outline.root_turns}
    words = {each.pk: (each.kind == "user", titles.get(each.pk)) for each in messages}
    of_agents = {words[each.pk] for each in messages if each.turn not in root}
    repeats = {each.pk for each in messages if each.turn in root and words[each.pk] in of_agents}
    rows = [row for row in rows if row.kind != "item" or row.subject.pk not in repeats]
    request = next((row for row in rows if row.kind == "item" and row.subject.kind == "user"), None)
    return sorted(rows, key=lambda row: row is not request)


def _answer_last(rows: list[Row]) -> list[Row]:
    """The tree ends with the subagents that no captured call started. They worked before the answer was given."""
    last = max((place for place, row in enumerate(rows) if row.kind == "item"), default=None)
    if last is None or rows[last].subject.kind not in ("message", "answer"):
        return rows
    return [*rows[:last], *rows[last + 1 :], rows[last]]


def _messages_to_show(rows: list[Row]) -> list[int]:
    found = [row.subject.pk for row in rows if row.kind == "item" and row.subject.kind in MESSAGE_KINDS]
    return found[:FIRST_MESSAGES] + found[FIRST_MESSAGES:][-LAST_MESSAGES:]


def _share_the_page(messages: list[Said]) -> None:
    room = LONGEST_PAGE
    for done, each in enumerate(sorted(messages, key=lambda each: len(each.whole))):
        each.limit = min(LONGEST_MESSAGE, room // (len(messages) - done))
        room -= min(each.limit, len(each.whole))


def _parts(task: Task, rows: list[Row], said: dict[int, Said]) -> Iterator[Said | Work]:
    for is_said, run in groupby(rows, lambda row: row.kind == "item" and row.subject.pk in said):
        if is_said:
            yield from (said[row.subject.pk] for row in run)
        else:
            first = (entries := list(run))[0]
            key = f"w{first.subject.pk}" if first.kind == "item" else f"s{task.pk}-{first.subject.subagent.key}"
            yield Work(key, entries)


def _count(work: Work, context: set[int]) -> None:
    for row in work.entries:
        if row.kind == "subagent":
            work.counts["subagent"] += 1 + row.subject.descendants
        else:
            step = row.subject
            work.counts["context" if step.pk in context else "patch" if step.tool == APPLY_PATCH else step.kind] += 1
    # These go without saying beside other work.
    if work.counts["subagent"]:
        del work.counts["delegation"], work.counts["coordination"]
    if len(work.counts) > 1:
        del work.counts["reasoning"]


def _count_troubles(work: Work, outline: Outline, placed: dict[int, list[Placed]], approvals: Approvals) -> None:
    """At any depth, so that a closed fold hides no failure."""
    rows = list(work.entries)
    for row in rows:
        if row.kind == "subagent":
            if (branch := row.subject).troubles:
                rows += outline.entries(branch.subagent.key, placed)
                work.failed += sum(turn.status == "failed" for turn in branch.turns)
            continue
        step: Placed = row.subject
        history = approvals.get(step.call_id or step.key)
        status = history[-1].facts_as(ApprovalStep).status if history else ""
        if status == "pending":
            work.waiting += 1
        elif status in _NOT_APPROVED:
            work.refused += 1
        elif step.key in outline.task.recovered_items:
            work.recovered += 1
        elif Outcome.FAILED in (status, outcome_of(step, row.parts)):
            work.failed += 1


def _time(exchange: Exchange) -> None:
    """Work lasts from the message before it to the one after. A task's only fold has the whole task's time."""
    task, parts = exchange.task, exchange.parts
    if len(exchange.works) == 1:
        exchange.works[0].seconds = task.seconds if task.ended_at else None
        return

    def span(index: int) -> tuple[datetime | None, datetime | None]:
        if index == len(parts):
            return task.ended_at, None
        if index < 0 or (index == 0 and exchange.has_request):
            return None, task.started_at
        neighbour = parts[index]
        assert isinstance(neighbour, Said)
        return timing_of(neighbour.item, exchange.outline.trace)[:2]

    for index, each in enumerate(parts):
        if isinstance(each, Work):
            each.seconds = seconds_between(span(index - 1)[1], span(index + 1)[0])
