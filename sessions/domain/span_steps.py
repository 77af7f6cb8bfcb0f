"""Choose among the steps that a trace's spans offer, so that each is shown once.

A call is in the reply that asked for it, in its tool's own span, and with its result in the next request. The tool's
span says most, and the other two stand in where tools are not instrumented.
"""

from collections import defaultdict
from collections.abc import Iterator

from sessions.domain.notes import TreeSpan
from sessions.domain.span_repeats import Call

# Bounds the work on a trace with thousands of calls that no tool's span answers.
_MAX_PENDING = 500


class Steps:
    """Each method gives the places, among a span's offers, of those to show. Call them in order of time."""

    def __init__(self, calls: list[Call]) -> None:
        self._asked: dict[str, str] = {}
        self._taken, self._answered = set[tuple[str, int]](), set[str]()
        waiting = defaultdict[str, list[tuple[str, int, str]]](list)
        for call in calls:
            span = call.fullest
            if span.role == "request":
                for index, offer in enumerate(span.offers):
                    if offer.kind == "call":
                        waiting[offer.tool].append((span.id, index, offer.about))
            elif span.role == "call":
                ids, asked = call.ids, waiting[span.name]
                self._answered |= ids
                places = range(len(asked))[: -_MAX_PENDING - 1 : -1]
                if (
                    place := next((at for at in places if not (ids and asked[at][2]) or asked[at][2] in ids), None)
                ) is not None:
                    request, index, call_id = asked.pop(place)
                    self._taken.add((request, index))
                    self._answered.add(call_id)

    def of_call(self, call: Call, owner: str) -> Iterator[int]:
        span = call.fullest
        for index, offer in enumerate(span.offers):
            if offer.kind == "question":
                if self._asked.get(owner) != offer.about:
                    self._asked[owner] = offer.about
                    yield index
            elif offer.kind == "result" and span.role == "request":
                if offer.about not in self._answered and not call.outer.error:
                    yield index
            elif (span.id, index) not in self._taken:
                yield index

    def first_question(self, span: TreeSpan, owner: str) -> Iterator[int]:
        questions = [(index, offer) for index, offer in enumerate(span.offers) if offer.kind == "question"]
        if questions and owner not in self._asked:
            index, offer = questions[-1]
            self._asked[owner] = offer.about
            yield index
