"""What the address of a session page selects, and what the detail pane shows for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

from django.db.models import Q
from django.http import Http404, QueryDict

from sessions.domain.facts import ItemObserved, NoteObserved, SubagentObserved, TurnObserved
from sessions.domain.lenient import identifier, label
from sessions.domain.notes import ApprovalStep, Comment
from sessions.domain.rows import Verdict
from sessions.domain.steps import TITLE_LENGTH, Block
from sessions.projections.family import Family
from sessions.projections.models import Item, Session, Subagent, Task
from sessions.projections.search.finding import Search
from sessions.projections.search.matches import best_matches
from sessions.web.sessions.diffs import Diff, patch_in, read_diff
from sessions.web.sessions.outline import tasks_by_opening

# Text past this is left to a download, because browsers stall on megabytes of it.
SHOWN_CHARACTERS = 100_000

Found = TypeVar("Found")


@dataclass
class Selection:
    task: Task | None
    item: Item | None = None
    subagent: Subagent | None = None

    @property
    def key(self) -> str:
        subject = self.item or self.subagent or self.task
        return subject.key if subject else ""


@dataclass
class ShownBlock:
    block: Block
    text: str
    length: int

    @property
    def cut_short(self) -> bool:
        return len(self.text) < self.length

    @cached_property
    def diff(self) -> Diff | None:
        patch = patch_in(self.block)
        return read_diff(patch[:SHOWN_CHARACTERS]) if patch else None


def select(session: Session, query: QueryDict) -> Selection:
    step, subagent, turn, task = (identifier(query.get(name)) for name in ("step", "subagent", "turn", "task"))
    if step:
        return _of_item(session, _one(session.items.filter(key=step).first()))
    if turn:
        found = _one(session.turns.filter(key=turn).first())
        subagent, task = found.subagent_key, found.task_key
    if subagent:
        return _of_subagent(session, subagent, task)
    if task:
        return Selection(_one(session.tasks.filter(key=task).first()))
    return (_of_match(session, words) if (words := query.get("q")) else None) or _default(session)


def blocks_of(item: Item) -> list[Block]:
    blocks = item.step.shown_blocks
    if item.delta_ranges:
        style: Literal["output", "prose"] = "output" if item.kind == "command" else "prose"
        blocks.append(Block(style, "Streamed so far", item.streamed_text))
    return blocks


def shown_blocks(item: Item) -> list[ShownBlock]:
    texts = ((block, block.text) for block in blocks_of(item))
    return [ShownBlock(b, text if b.style == "image" else text[:SHOWN_CHARACTERS], len(text)) for b, text in texts]


def _default(session: Session) -> Selection:
    """The cause of the session's verdict, if it has one."""
    tasks = session.tasks.filter(turn_count__gt=0).order_by("dated_at", "key")
    task = tasks.filter(verdict=session.verdict).first()
    if task and task.verdict == Verdict.COMPLETED_WITH_ERRORS and task.reasons:
        return Selection(task, session.items.filter(key=task.reasons[0]["item_id"]).first())
    return Selection(task)


def _of_item(session: Session, item: Item) -> Selection:
    return Selection(session.tasks.filter(key=item.turn.task_key).first() if item.turn else None, item)


def _of_subagent(session: Session, key: str, task_key: str) -> Selection:
    turns = list(session.turns.filter(subagent_key=key).order_by("dated_at")[:1])
    family = Family(session, turns)
    task_key = task_key or (turns[0].task_key if turns else tasks_by_opening(session, family).get(key, ""))
    return Selection(session.tasks.filter(key=task_key).first(), subagent=_one(family.subagents.get(key)))


def _of_match(session: Session, query: str) -> Selection | None:
    """So that a search result opens on what its excerpt shows."""
    found = best_matches([session.pk], Search(query)).get(session.pk)
    about, turn_key = found.about if found else None, ""
    match about:
        case ItemObserved():
            # An item's id can change as it streams, or be used again, and then its slot names it.
            namesakes = Q(key=about.key) | (Q(slot=about.slot) if about.slot is not None else Q())
            if items := list(session.items.filter(namesakes)):
                return _of_item(session, max(items, key=lambda item: (item.slot == about.slot, item.key == about.key)))
            # Of the spans that report one step, only one has a row.
            if item := session.items.filter(title=label(about.read(about.source).title, TITLE_LENGTH)).first():
                return _of_item(session, item)
        case SubagentObserved():
            return _of_subagent(session, about.key, "")
        case TurnObserved():
            turn_key = about.key
        case NoteObserved(facts=ApprovalStep() as step):
            calls = session.items.filter(Q(key=step.item_id or "") | Q(call_id=step.call_id)).exclude(kind="result")
            if item := calls.order_by(*Item.ORDER).first():
                return _of_item(session, item)
        case NoteObserved(facts=Comment() as comment):
            if item := session.items.filter(key=comment.item_id).first():
                return _of_item(session, item)
        case NoteObserved():
            if note := session.notes.filter(kind=about.kind, key=about.key).first():
                turn_key = note.task_key or note.turn_key
    turn = session.turns.filter(key=turn_key).first() if turn_key else None
    if turn and turn.subagent_key:
        return _of_subagent(session, turn.subagent_key, turn.task_key)
    return Selection(session.tasks.filter(key=turn.task_key).first()) if turn else None


def _one(found: Found | None) -> Found:
    if found is None:
        raise Http404
    return found
