"""Adding to the full-text index, and finding sessions in it."""

import re
from collections.abc import Iterator
from itertools import chain, repeat
from typing import NamedTuple

from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from sessions.domain.lenient import printable
from sessions.domain.words import phrases, words
from sessions.infrastructure import sql
from sessions.infrastructure.compression import compress, decompress
from sessions.projections.models import Session
from sessions.projections.search.models import Passage

# PostgreSQL keeps only a word's first 255 positions in a document, and phrase search needs them all.
PASSAGE_LENGTH = 8000
_OVERLAP = 300
_EXCERPT_LENGTH = 60
_MERGE_PAGES = 200


class _Sql(NamedTuple):
    add: str
    remove: str
    hits: str
    """The id and session of each passage that holds a phrase."""


_SQL = {
    "sqlite": _Sql(
        add="INSERT INTO passage_index (rowid, words) VALUES (%s, %s)",
        remove="INSERT INTO passage_index (passage_index, rowid, words) VALUES ('delete', %s, %s)",
        # Left to itself, SQLite reads each passage's text to learn its session. The + keeps it to one look a passage.
        hits="""SELECT passage.id, +passage.session_id AS session_id
                FROM passage_index CROSS JOIN agent_sessions_passage AS passage INDEXED BY sessions_of_passages
                WHERE passage.id = passage_index.rowid AND passage_index MATCH '"' || %s || '"'""",
    ),
    "postgresql": _Sql(
        add="""INSERT INTO passage_index (passage_id, session_id, words)
               SELECT id, session_id, to_tsvector('simple', words)
               FROM (VALUES (%s, %s)) AS given (id, words) JOIN agent_sessions_passage USING (id)""",
        remove="DELETE FROM passage_index WHERE passage_id = %s AND %s::text IS NOT NULL",
        # Shown a common word, the planner would pass over the index and unpack every passage's words.
        hits="""SELECT passage_id AS id, session_id FROM passage_index
                WHERE words @@ (SELECT phraseto_tsquery('simple', %s))""",
    ),
}


class Excerpt(NamedTuple):
    before: str
    match: str
    after: str


def index_texts(session: Session, texts: list[str]) -> None:
    """Text is only ever added, so indexing costs what the batch holds."""
    pieces = list(_passages(printable("\n".join(filter(None, texts)))))
    passages = [sql.new(Passage, session_id=session.pk, packed_text=compress(piece.encode())) for piece in pieces]
    sql.insert(Passage, passages)
    _run(_SQL[connection.vendor].add, [(passage.pk, piece) for passage, piece in zip(passages, pieces, strict=True)])


def index_stored_passages() -> None:
    """For passages that were copied from another database, whose index could not be."""
    for passage in Passage.objects.iterator(chunk_size=100):
        _run(_SQL[connection.vendor].add, [(passage.pk, _text(passage))])


def forget_texts(session: Session) -> None:
    # SQLite's index holds no copy of the text, and must be told what to remove.
    for passage in session.passages.iterator(chunk_size=100):
        _run(_SQL[connection.vendor].remove, [(passage.pk, _text(passage))])
    session.passages.all().delete()


def compact_index() -> None:
    """Merge SQLite's index into one piece, which drops forgotten words. Each step is a short transaction."""
    with connection.cursor() as cursor:
        for pages in chain([-_MERGE_PAGES], repeat(_MERGE_PAGES)):
            before = connection.connection.total_changes
            cursor.execute("INSERT INTO passage_index (passage_index, rank) VALUES ('merge', %s)", [pages])
            if connection.connection.total_changes - before < 2:
                return


def matching(sessions: QuerySet[Session], query: str) -> QuerySet[Session]:
    """The sessions whose text holds every term of the query."""
    wanted = phrases(query)
    for phrase in wanted:
        sessions = sessions.filter(pk__in=RawSQL(f"SELECT session_id FROM {_hits()}", [phrase]))
    return sessions if wanted else sessions.none()


def excerpts(sessions: list[Session], query: str) -> dict[int, Excerpt]:
    """For each session, the text around the query's first term."""
    found = {}
    for phrase in phrases(query)[:1]:
        pattern = re.compile(r"[\W_]{0,8}".join(map(re.escape, phrase.split())), re.IGNORECASE)
        earliest = f"SELECT min(id) FROM {_hits()} WHERE session_id IN %s GROUP BY session_id"
        first = sql.fetch(earliest, phrase, [session.pk for session in sessions])
        for passage in Passage.objects.filter(pk__in=[pk for (pk,) in first]):
            text = " ".join(_text(passage).split())
            if hit := pattern.search(text):
                before, after = text[: hit.start()], text[hit.end() :]
                found[passage.session_id] = Excerpt(_start_of(before[::-1])[::-1], hit[0], _start_of(after))
    return found


def _start_of(text: str) -> str:
    return text if len(text) <= _EXCERPT_LENGTH else text[:_EXCERPT_LENGTH].rstrip() + "…"


def _hits() -> str:
    return f"({_SQL[connection.vendor].hits}) AS hit"


def _text(passage: Passage) -> str:
    return decompress(passage.packed_text).decode()


def _run(statement: str, passages: list[tuple[int, str]]) -> None:
    if passages:
        with connection.cursor() as cursor:
            cursor.executemany(statement, [(pk, " ".join(words(text))) for pk, text in passages])


def _passages(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end, middle = start + PASSAGE_LENGTH, start + PASSAGE_LENGTH // 2
        if end < len(text):
            breaks = (text.rfind(mark, middle, end) for mark in "\n ,")
            end = next((found for found in breaks if found > 0), end)
        yield text[start:end]
        if end >= len(text) or text[end] == "\n":
            start = end
        else:  # The next passage repeats the last few words, so that a phrase across the cut is found.
            start = max(text.find(" ", end - _OVERLAP, end - _OVERLAP // 2), end - _OVERLAP)
