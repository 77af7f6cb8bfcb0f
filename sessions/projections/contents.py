"""Read items' content from the records that their rows point at."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

from sessions.domain.facts import (
    ItemObserved,
    NoteObserved,
    Observation,
    SessionObserved,
    SubagentObserved,
    TextStreamed,
    TurnObserved,
)
from sessions.domain.items import streamed_text
from sessions.domain.merging import ItemContent, ItemPart, merge_item, rank_of
from sessions.domain.records import Entry
from sessions.domain.searchable import text_of_facts, text_of_step
from sessions.domain.steps import Block, Outcome, Step
from sessions.domain.terminal_codes import without_terminal_codes
from sessions.formats.registry import facts_in
from sessions.log.reading import Addressed, read_between

_ITEMS_READ_TOGETHER = 200
_MISSING = Step(blocks=(Block("remark", "", "This step's record is no longer in the log."),))


class PointsAtRecords(Protocol):
    key: Any
    slot: Any
    records: Any
    delta_ranges: Any


class StatedText(NamedTuple):
    """Searchable text, with the records that hold it and the step, turn or other thing that it is about."""

    text: str
    records: tuple[int, ...]
    about: Observation


Row = TypeVar("Row", bound=PointsAtRecords)


def read_parts(items: Sequence[PointsAtRecords]) -> list[list[ItemPart]]:
    parts, addresses = (
        defaultdict[tuple[int, object], list[ItemPart]](list),
        sorted({address for item in items for address in item.records}),
    )
    for entry, fact in facts_in(Addressed(addresses).at(addresses)):
        if isinstance(observed := fact.item if isinstance(fact, TextStreamed) else fact, ItemObserved):
            part = ItemPart(rank_of(entry, observed), entry.address, observed)
            parts[entry.address, observed.key].append(part)
            parts[entry.address, observed.slot or -1].append(part)
    return [
        [part for address in item.records for part in parts[address, item.slot] or parts[address, item.key]]
        for item in items
    ]


def read_contents(items: Sequence[PointsAtRecords]) -> list[ItemContent]:
    """An item can be erased between the reading of its row and of its records."""
    return [merge_item(each) if each else ItemContent({}, _MISSING, Outcome.OK, "", ()) for each in read_parts(items)]


def read_streamed_texts(items: Sequence[PointsAtRecords]) -> list[str]:
    """Items can stream side by side, so each stretch of the log is read once for all of them."""
    stretches: list[tuple[int, int]] = []
    for first, last in sorted(tuple(each) for item in items for each in item.delta_ranges):
        if stretches and first <= stretches[-1][1] + 1:
            first, last = stretches[-1][0], max(last, stretches.pop()[1])
        stretches.append((first, last))
    pieces = defaultdict[object, list[tuple[Entry, TextStreamed]]](list)
    for entry, fact in facts_in(entry for stretch in stretches for entry in read_between(*stretch)):
        if isinstance(fact, TextStreamed):
            pieces[fact.item.key].append((entry, fact))
            pieces[fact.item.slot or -1].append((entry, fact))
    return [streamed_text(pieces[item.slot] or pieces[item.key]) for item in items]


def with_content(items: Iterable[Row]) -> Iterator[Row]:
    """Read many items' content from the log in a few queries. Otherwise each makes its own."""
    remaining = iter(items)
    while chunk := list(islice(remaining, _ITEMS_READ_TOGETHER)):
        unread = [item for item in chunk if "content" not in vars(item)]
        for item, content in zip(unread, read_contents(unread), strict=True):
            vars(item)["content"] = content
        yield from chunk


def with_streamed_text(items: list[Row]) -> list[Row]:
    """The same for the text of those that have not finished. They must all be of one session."""
    unfinished = [item for item in items if item.delta_ranges]
    for item, text in zip(unfinished, read_streamed_texts(unfinished), strict=True):
        vars(item)["streamed_text"] = text
    return items


def texts_in(entries: Iterable[Entry]) -> Iterator[StatedText]:
    """The searchable text of these records, in order. What is streamed for one item comes as one text."""
    streamed = defaultdict[str, list[tuple[TextStreamed, int]]](list)
    for entry in entries:
        for _, fact in facts_in([entry]):
            if isinstance(fact, ItemObserved):
                yield StatedText(text_of_step(fact.read(fact.source)), (entry.address,), fact)
            elif isinstance(fact, TextStreamed):
                streamed[fact.item.key].append((fact, entry.address))
            elif isinstance(fact, SessionObserved | TurnObserved | SubagentObserved | NoteObserved):
                yield StatedText(text_of_facts(fact.facts), (entry.address,), fact)
    for pieces in streamed.values():
        text = without_terminal_codes("".join(piece.text for piece, _ in pieces))
        yield StatedText(text, tuple(address for _, address in pieces), pieces[0][0].item)
