"""Adding to the full-text index."""

from collections import Counter
from collections.abc import Iterator, Mapping

from django.db import connection

from sessions.domain.items import Text
from sessions.domain.lenient import printable
from sessions.domain.words import words
from sessions.infrastructure import sql
from sessions.log.reading import Addressed
from sessions.projections.contents import texts_in
from sessions.projections.search.models import Passage

PASSAGE_LENGTHS = {"postgresql": 8000, "sqlite": 64_000}
_OVERLAP = 300
# PostgreSQL keeps a word's first 255 positions in a document, and none past 16,383. Phrase search needs them all.
# Its parser can make two words of one of ours.
_MAX_REPEATS, _MAX_WORDS, _OVERLAP_WORDS = 255, 8000, 75
_RECORDS_AT_ONCE = 200
_ADD = {
    "sqlite": "INSERT INTO passage_index (rowid, words) VALUES (%s, %s)",
    "postgresql": """INSERT INTO passage_index (passage_id, session_id, words)
                     VALUES (%s, %s, to_tsvector('simple', %s))""",
}


def index_texts(texts: Mapping[int, list[Text]]) -> None:
    """By session's row. Text is only ever added, so indexing costs what the batch holds."""
    on_sqlite, length = connection.vendor == "sqlite", PASSAGE_LENGTHS[connection.vendor]
    found = [(pk, words(each.text), each.records) for pk, own in texts.items() for each in _passages(own, length)]
    if not on_sqlite:
        found = [(pk, part, records) for pk, held, records in found for part in _with_every_position(held)]
    rows = [{"session_id": pk, "records": records, "erased": False} for pk, _, records in found]
    added = [
        (id, " ".join(held)) if on_sqlite else (id, pk, " ".join(held))
        for id, (pk, held, _) in zip(sql.insert_fields(Passage, rows), found, strict=True)
    ]
    if added:
        with connection.cursor() as cursor:
            cursor.executemany(_ADD[connection.vendor], added)


def _with_every_position(held: list[str]) -> Iterator[list[str]]:
    """Cut words into overlapping runs, in each of which PostgreSQL keeps every position."""
    start, counts = 0, Counter(held)
    if len(held) > _MAX_WORDS or max(counts.values(), default=0) > _MAX_REPEATS:
        counts.clear()
        for place, word in enumerate(held):
            if counts[word] == _MAX_REPEATS or place - start == _MAX_WORDS:
                yield held[start:place]
                start = place - _OVERLAP_WORDS
                counts = Counter(held[start:place])
            counts[word] += 1
    yield held[start:]


def index_stored_passages() -> None:
    """For passages that were copied from another database, whose index could not be."""
    Passage.objects.filter(session=None).delete()
    for pk in list(Passage.objects.values_list("session", flat=True).distinct()):
        passages = Passage.objects.filter(session=pk)
        addresses = sorted({address for records in passages.values_list("records", flat=True) for address in records})
        passages.delete()
        for start in range(0, len(addresses), _RECORDS_AT_ONCE):
            some = addresses[start : start + _RECORDS_AT_ONCE]
            index_texts({pk: [Text(each.text, each.records) for each in texts_in(Addressed(some).at(some))]})


def _passages(texts: list[Text], length: int) -> Iterator[Text]:
    held, size = list[Text](), 0
    for piece in (Text(part, each.records) for each in texts for part in _cut(printable(each.text), length)):
        if held and size + len(piece.text) > length:
            yield _joined(held)
            held, size = [], 0
        held.append(piece)
        size += len(piece.text) + 1
    if held:
        yield _joined(held)


def _joined(texts: list[Text]) -> Text:
    addresses = dict.fromkeys(address for each in texts for address in each.records)
    return Text("\n".join(each.text for each in texts), tuple(addresses))


def _cut(text: str, length: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        end, middle = start + length, start + length // 2
        if end < len(text):
            breaks = (text.rfind(mark, middle, end) for mark in "\n ,")
            end = next((found for found in breaks if found > 0), end)
        yield text[start:end]
        if end >= len(text) or text[end] == "\n":
            start = end
        else:  # The next passage repeats the last few words, so that a phrase across the cut is found.
            start = max(text.find(" ", end - _OVERLAP, end - _OVERLAP // 2), end - _OVERLAP)
