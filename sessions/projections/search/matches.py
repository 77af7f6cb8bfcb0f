"""Where in a session a query matches best. The list's excerpt and the step that it opens both come from here."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import TypeVar

from django.db.models import Count, Min

from sessions.domain.lenient import printable
from sessions.domain.words import words
from sessions.log.reading import Addressed
from sessions.projections.contents import StatedText, texts_in
from sessions.projections.search.finding import Search
from sessions.projections.search.models import Passage

_MAX_PASSAGES_READ, _FEW_RECORDS = 4, 8

Holder = TypeVar("Holder")


def best_matches(session_ids: Collection[int], search: Search) -> dict[int, StatedText]:
    """By session's row, the text that holds the whole query, or else the most of its rarer terms."""
    passages = _phrases_by_passage(session_ids, search)
    unread = {session_id: _best_first(dict(sorted(own.items()))) for session_id, own in passages.items()}
    texts = defaultdict[int, list[tuple[StatedText, set[str]]]](list)
    for _ in range(_MAX_PASSAGES_READ):
        chosen = Passage.objects.filter(pk__in=[ids.pop(0) for ids in unread.values() if ids]).exclude(session=None)
        rows = list(chosen.values_list("session", "records"))
        log = Addressed(address for _, records in rows for address in records)
        for session_id, records in rows:
            possible = set().union(*passages[session_id].values())
            for each in texts_in(log.at(records)):
                own = f" {' '.join(words(printable(each.text)))} "
                if held := {phrase for phrase in possible if f" {phrase} " in own}:
                    texts[session_id].append((each, held))
                if held == possible:
                    del unread[session_id]
                    break
    return {
        session_id: found[_best_first({place: held for place, (_, held) in enumerate(found)})[0]][0]
        for session_id, found in texts.items()
    }


def _phrases_by_passage(session_ids: Collection[int], search: Search) -> dict[int, dict[int, set[str]]]:
    """By session and passage, the phrases that it may hold. A short session is sooner read than looked up."""
    passages = defaultdict[int, defaultdict[int, set[str]]](lambda: defaultdict(set))
    sessions = Passage.objects.filter(session__in=session_ids).values_list("session")
    short = sessions.annotate(count=Count("pk"), first=Min("pk")).filter(count=1).values("first")
    for id, session_id, records in Passage.objects.filter(pk__in=short).values_list("pk", "session", "records"):
        if len(records) <= _FEW_RECORDS:
            passages[session_id][id] = {term.phrase for term in search.terms_to_show}
    if longer := set(session_ids) - set(passages):
        for term in search.terms_to_show:
            for id, session_id in term.passages_in(longer):
                passages[session_id][id].add(term.phrase)
    return dict(passages)


def _best_first(held: Mapping[Holder, set[str]]) -> list[Holder]:
    """A phrase counts for less the more of them hold it, and for more the longer it is. Equals keep their order."""
    holders = Counter(phrase for phrases in held.values() for phrase in phrases)
    return sorted(held, key=lambda each: -sum(len(phrase) / holders[phrase] for phrase in sorted(held[each])))
