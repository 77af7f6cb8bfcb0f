"""Taking text out of the full-text index.

SQLite's index has to be told which words to forget, and only the index itself has them all. Reading them back means
reading the whole of it. So a forgotten passage just loses its session, which hides it, and one purge takes many.
"""

from itertools import chain, repeat

from django.db import connection, transaction

from sessions.infrastructure import sql
from sessions.projections.models import Session
from sessions.projections.search.models import Passage

_PASSAGES_PER_COMMIT, _MERGE_PAGES = 50, 200
_WORDS = "CREATE VIRTUAL TABLE IF NOT EXISTS temp.indexed_words USING fts5vocab(main, passage_index, instance)"
_GATHER = """CREATE TEMP TABLE forgotten AS SELECT doc AS id, group_concat(term, ' ') AS words FROM temp.indexed_words
             WHERE doc IN (SELECT id FROM agent_sessions_passage WHERE session_id IS NULL) GROUP BY doc"""
# The index must hear of each passage only once, so this leaves out what another purge has taken meanwhile.
_REMOVE = """INSERT INTO passage_index (passage_index, rowid, words)
             SELECT 'delete', id, words FROM temp.forgotten JOIN agent_sessions_passage USING (id)
             WHERE id IN %s ORDER BY id"""


def forget_texts(session: Session, *, erased: bool = False) -> None:
    if connection.vendor == "sqlite":
        session.passages.update(session=None, records=[], erased=erased)
    else:
        sql.fetch("DELETE FROM passage_index WHERE session_id = %s", session.pk)
        session.passages.all().delete()


def erased_words_remain() -> bool:
    return Passage.objects.filter(session=None, erased=True).exists()


def purge_index() -> None:
    """Leave no trace of the forgotten passages in SQLite's index. Each write is a short transaction."""
    if connection.vendor != "sqlite":
        return
    ids = list(Passage.objects.filter(session=None).order_by("pk").values_list("pk", flat=True))
    # The words outlast their passages until the merge ends. If this process dies, this row calls for another purge.
    unfinished = Passage.objects.create(session=None, erased=True)
    if ids:
        _remove(ids)
    _merge()
    unfinished.delete()


def _remove(ids: list[int]) -> None:
    sql.fetch(_WORDS)
    sql.fetch(_GATHER)
    try:
        sql.fetch("CREATE INDEX temp.forgotten_by_id ON forgotten (id)")
        for start in range(0, len(ids), _PASSAGES_PER_COMMIT):
            with transaction.atomic():
                sql.fetch(_REMOVE, some := ids[start : start + _PASSAGES_PER_COMMIT])
                sql.delete(Passage, "id IN %s", some)
    finally:
        sql.fetch("DROP TABLE temp.forgotten")


def _merge() -> None:
    """Into one piece. Until then the index keeps the removed words, beside marks that say they are gone."""
    with connection.cursor() as cursor:
        for pages in chain([-_MERGE_PAGES], repeat(_MERGE_PAGES)):
            before = connection.connection.total_changes
            cursor.execute("INSERT INTO passage_index (passage_index, rank) VALUES ('merge', %s)", [pages])
            if connection.connection.total_changes - before < 2:
                return
