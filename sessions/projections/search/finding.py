"""Finding the first sessions of a list, exactly and in order, without finding them all.

If many sessions match a search, it is quickest to go down the list and try each. If few do, it is quickest to ask the
index for all of them and sort those. The top of the list shows which is the case.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from sessions.domain.words import phrases, phrases_to_show
from sessions.projections.models import Session
from sessions.projections.search.terms import (
    Term,
    as_subquery,
    sessions_of_several_passages,
    sessions_with_together,
    term_for,
)

COUNTED = 1000
"""A list is read at least this far, so that a short one has an exact count."""
MAX_TRIED = 10_000
"""Up to this many sessions are looked up one by one."""
# A term is common if this share of the sessions that were tried have it, and they were not too few to tell.
_COMMON, _SAMPLE = 0.05, 20


class Leading(NamedTuple):
    ids: list[Any]
    """The start of a list."""
    is_all: bool


class Search:
    """For the sessions whose text holds every term of a query, and the one that it names."""

    def __init__(self, query: str, named: QuerySet[Session] | None = None) -> None:
        self.terms_to_show = [term_for(phrase) for phrase in phrases_to_show(query)]
        self._terms, self._named_rows = self.terms_to_show[: len(phrases(query))], named
        self._shares: dict[Term, float] = {}

    def narrow(self, sessions: QuerySet[Session]) -> QuerySet[Session]:
        """For a query that needs them all."""
        found = sessions if self._terms else sessions.none()
        for term in self._terms:
            found = found.filter(pk__in=term.subquery())
        return found | sessions.filter(pk__in=self._named) if self._named else found

    def leading(self, sessions: QuerySet[Session], least: int | None) -> Leading:
        tried, found, reach = set[int](), set[int](), COUNTED + 1
        while least and reach <= MAX_TRIED:
            top = _first(sessions, reach)
            found |= self._among(set(top.ids) - tried)
            tried.update(top.ids)
            ids = [id for id in top.ids if id in found]
            if top.is_all or len(ids) >= least:
                return Leading(ids, top.is_all)
            reach = reach * least * 3 // 2 // len(ids) if ids else MAX_TRIED + 1
        if len(found := self._everywhere()) > MAX_TRIED:
            return _first(sessions.filter(pk__in=as_subquery(found)), least)
        # Given one query with both conditions, SQLite would read the project's sessions rather than these.
        listed = Session.objects.filter(Exists(sessions.filter(pk=OuterRef("pk"))), pk__in=as_subquery(found))
        return _first(listed.order_by(*sessions.query.order_by), None)

    @cached_property
    def _named(self) -> set[int]:
        return set() if self._named_rows is None else set(self._named_rows.values_list("pk", flat=True))

    def _among(self, ids: set[int]) -> set[int]:
        left = ids if self._terms else set()
        for term in self._rarest_first():
            before, left = len(left), _holding(term, left)
            if before >= _SAMPLE:
                self._shares.setdefault(term, len(left) / before)
        return left | (self._named & ids)

    def _everywhere(self) -> set[int]:
        if not self._terms:
            return self._named
        first, *others = self._rarest_first()
        all_are_common = others and self._shares.get(first, 1) >= _COMMON
        if all_are_common and (longer := sessions_of_several_passages(MAX_TRIED)) is not None:
            return sessions_with_together(self._terms) | self._among(longer) | self._named
        left = first.sessions()
        for term in others:
            left = left & term.sessions() if len(left) > MAX_TRIED else _holding(term, left)
        return left | self._named

    def _rarest_first(self) -> Sequence[Term]:
        return sorted(self._terms, key=lambda term: self._shares.get(term, 1))


def leading(sessions: QuerySet[Session], least: int | None, search: Search | None = None) -> Leading:
    """At least so many of these ordered sessions, of those that the search finds. None asks for them all."""
    return search.leading(sessions, least) if search else leading_rows(sessions, least)


def leading_rows(rows: QuerySet[Any], least: int | None) -> Leading:
    return _first(rows, least and max(least, COUNTED + 1))


def _first(rows: QuerySet[Any], count: int | None) -> Leading:
    ids = list(rows.values_list("pk", flat=True)[:count])
    return Leading(ids, count is None or len(ids) < count)


def _holding(term: Term, session_ids: Collection[int]) -> set[int]:
    return {session_id for _, session_id in term.passages_in(session_ids)} if session_ids else set()
