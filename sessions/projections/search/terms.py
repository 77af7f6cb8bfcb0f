"""Asking the full-text index about one word or phrase, in the way that is quick on each database."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from django.db import connection
from django.db.models import Count
from django.db.models.expressions import RawSQL

from sessions.infrastructure import sql
from sessions.projections.search.models import Passage

Hit = tuple[int, int]
"""The id of a passage, and of its session."""


class Term(ABC):
    SESSIONS: str
    """A query for the session of each passage that holds the phrase."""
    _AS_JSON: str

    def __init__(self, phrase: str) -> None:
        self.phrase = phrase

    @abstractmethod
    def passages_in(self, session_ids: Collection[int]) -> list[Hit]:
        """It costs about what those sessions hold, however common the phrase is."""

    def sessions(self) -> set[int]:
        """Of every project. The commoner the phrase, the more this costs."""
        return set(_numbers(f"SELECT {self._AS_JSON} FROM ({self.SESSIONS}) hit", self.phrase))

    def subquery(self) -> RawSQL:
        return RawSQL(self.SESSIONS, [self.phrase])


class _PostgresqlTerm(Term):
    _QUERY = "(SELECT phraseto_tsquery('simple', %s))"
    # Shown a common word, the planner would pass over the index and unpack every passage's words.
    SESSIONS = f"SELECT session_id FROM passage_index WHERE words @@ {_QUERY}"
    _AS_JSON = "json_agg(session_id)::text"

    def passages_in(self, session_ids: Collection[int]) -> list[Hit]:
        # The function does what @@ does, but without the index of words, which would list every passage first.
        # Shown how many ids there are, the planner would read the whole table.
        statement = f"""SELECT passage_id, session_id FROM passage_index
                        WHERE session_id = ANY((SELECT %s::bigint[])::bigint[]) AND ts_match_vq(words, {self._QUERY})"""
        return sql.fetch(statement, _as_array(session_ids), self.phrase)


class _SqliteTerm(Term):
    _MATCH = """passage_index MATCH '"' || %s || '"'"""
    SESSIONS = f"""SELECT session_id FROM passage_index CROSS JOIN agent_sessions_passage ON id = passage_index.rowid
                    WHERE {_MATCH} AND session_id IS NOT NULL"""
    _AS_JSON = "json_group_array(session_id)"
    _FEW, _MAX_STRETCHES_OF_A_PHRASE = 32, 4
    # To start reading at another place costs as much as to read this many passages.
    _GAP = 1000

    def passages_in(self, session_ids: Collection[int]) -> list[Hit]:
        statement = """SELECT json_group_array(passage.id), json_group_array(session_id)
                       FROM json_each(%s) CROSS JOIN agent_sessions_passage passage ON session_id = value"""
        [columns] = sql.fetch(statement, json.dumps(sorted(session_ids)))
        owners = dict(zip(*map(json.loads, columns), strict=True))
        return [(id, owners[id]) for id in self._holding(sorted(owners)) if id in owners] if owners else []

    def sessions(self) -> set[int]:
        if self._all_if_few is None:
            return super().sessions()
        statement = "SELECT session_id FROM agent_sessions_passage WHERE id IN %s AND session_id IS NOT NULL"
        return {id for (id,) in sql.fetch(statement, self._all_if_few)}

    @cached_property
    def _all_if_few(self) -> list[int] | None:
        """Asked for a stretch, the index reads on to the next match. For a rare phrase that is all of it, each time."""
        found = sql.fetch(f"SELECT rowid FROM passage_index WHERE {self._MATCH} LIMIT %s", self.phrase, self._FEW + 1)
        return [id for (id,) in found] if len(found) <= self._FEW else None

    def _holding(self, ids: list[int]) -> list[int]:
        """Those of these passages that hold it, and perhaps others."""
        if self._all_if_few is not None:
            return self._all_if_few
        statement = f"""SELECT json_group_array(passage_index.rowid) FROM json_each(%s) CROSS JOIN passage_index
                        WHERE {self._MATCH} AND +passage_index.rowid IN (SELECT value FROM json_each(%s))
                        AND passage_index.rowid BETWEEN json_extract(value, '$[0]') AND json_extract(value, '$[1]')"""
        return _numbers(statement, json.dumps(self._stretches(ids)), self.phrase, json.dumps(ids))

    def _stretches(self, ids: list[int]) -> list[tuple[int, int]]:
        """The first and last id of each run of passages that lie close together."""
        gaps = [(before, after) for before, after in pairwise(ids) if after - before > self._GAP]
        if " " in self.phrase:  # Its matches can be far apart, and each stretch reads to the next.
            gaps = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: self._MAX_STRETCHES_OF_A_PHRASE - 1])
        ends = [ids[0], *(id for gap in gaps for id in gap), ids[-1]]
        return list(zip(ends[::2], ends[1::2], strict=True))


def term_for(phrase: str) -> Term:
    """It remembers what it has read, so make one for each request."""
    return _SqliteTerm(phrase) if connection.vendor == "sqlite" else _PostgresqlTerm(phrase)


def sessions_with_together(terms: Sequence[Term]) -> set[int]:
    """Those that have all the terms in one passage, which the index finds far sooner than it lists each term's."""
    if connection.vendor == "sqlite":
        statement = f"SELECT json_group_array(session_id) FROM ({_SqliteTerm.SESSIONS})"
        return set(_numbers(statement, '" AND "'.join(term.phrase for term in terms)))  # It adds the outer quotes.
    query = " && ".join(["phraseto_tsquery('simple', %s)"] * len(terms))
    statement = f"SELECT json_agg(session_id)::text FROM passage_index WHERE words @@ (SELECT {query})"
    return set(_numbers(statement, *(term.phrase for term in terms)))


def sessions_of_several_passages(most: int) -> set[int] | None:
    """None if there are more."""
    several = Passage.objects.exclude(session=None).values("session").annotate(count=Count("*")).filter(count__gt=1)
    found = set(several.order_by("session").values_list("session", flat=True)[: most + 1])
    return found if len(found) <= most else None


def as_subquery(ids: Collection[int]) -> RawSQL:
    """For `pk__in`, with more ids than a statement can have values."""
    if connection.vendor == "sqlite":
        return RawSQL("SELECT value FROM json_each(%s)", [json.dumps(list(ids))])
    return RawSQL("SELECT unnest(%s::bigint[])", [_as_array(ids)])


def _as_array(ids: Collection[int]) -> str:
    return f"{{{','.join(map(str, ids))}}}"


def _numbers(statement: str, *values: Any) -> list[int]:
    """Many come several times sooner as one JSON array than as rows."""
    [(found,)] = sql.fetch(statement, *values)
    return list(json.loads(found or "[]"))
