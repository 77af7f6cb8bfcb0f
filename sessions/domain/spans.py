"""Place spans that name only their parents: whose work each is, and how their task stands.

Spans are exported as they end, so a child usually comes before its parent. All that is worked out here is therefore
worked out again whenever one of a task's spans arrives.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from sessions.domain.configuration import Agent
from sessions.domain.facts import SessionFacts, Stage, SubagentFacts
from sessions.domain.items import count_in_turn
from sessions.domain.lenient import label
from sessions.domain.merging import ItemContent, merge, merge_item
from sessions.domain.notes import NoteKind, Span
from sessions.domain.rows import Item, Subagent, Turn
from sessions.domain.state import State
from sessions.domain.steps import Outcome
from sessions.domain.times import END_OF_TIME, to_micros


class _Place(NamedTuple):
    owner: str = ""
    """The nearest agent's span above it, or else the first span above it that has not arrived."""
    is_nested: bool = False
    """Under a call or another agent, so that its input is not the user's and its failure is not the task's."""
    top: str = ""
    """The span with no parent that it is under, once all between them have arrived."""


class Placed(NamedTuple):
    turns: dict[str, Turn]
    calls: dict[str, ItemContent]
    """Those that have turned out to have run."""


def place_spans(state: State, turn_keys: set[str]) -> Placed:
    """For those of these turns that are the roots of such tasks. Return what has changed."""
    tasks, placed = defaultdict[str, dict[str, Span]](dict), Placed({}, {})
    notes = state.notes_of(NoteKind.SPAN, task_key=turn_keys)
    for note in sorted(notes, key=lambda note: (note.facts_as(Span).start, note.key)):
        tasks[note.task_key][note.key] = note.facts_as(Span)
    for key, spans in tasks.items():
        _Task(state, key, spans, placed).place()
    return placed


class _Task:
    def __init__(self, state: State, key: str, spans: dict[str, Span], placed: Placed) -> None:
        self.state, self.key, self.spans, self.placed = state, key, spans, placed
        self.places, self.agents = _places(spans), dict[str, str]()
        self.turns = state.turns.with_keys({key, *spans})
        self.requests = {key: span for key, span in spans.items() if span.role == "request" and key in self.turns}

    def place(self) -> None:
        before = {key: dict(vars(turn)) for key, turn in self.turns.items()}
        self._place_agents()
        self._place_requests()
        self._describe_root(has_paused=self._place_items())
        self.placed.turns.update({key: turn for key, turn in self.turns.items() if vars(turn) != before[key]})

    def _agent_of(self, key: str) -> str:
        return self.agents.get(owner := self.places[key].owner, owner)

    def _place_agents(self) -> None:
        """An agent has a new span each time that it resumes, and is still one subagent."""
        spans = {key: self.spans[key] for key in self.places if self.spans[key].role == "agent"}
        first, subagents, table = dict[tuple[str, str], str](), dict[str, SubagentFacts](), self.state.subagents
        for key, span in spans.items():
            own = self.agents[key] = first.setdefault((parent := self._agent_of(key), span.name), key)
            new = SubagentFacts(name=span.name or None, parent_id=parent or None, opened_at=span.start or None)
            subagents[own] = replace(
                subagents.get(own, new), status="closed" if span.end else "active", closed_at=span.end
            )
        held = table.with_keys(spans.keys())
        self.state.session.subagent_count += len(subagents) - len(held)
        for key in held.keys() - subagents.keys():
            table.remove(held[key])
        for key, facts in subagents.items():
            table.add(Subagent(key=key)).describe(facts)

    def _place_requests(self) -> None:
        # Of the tries within one of the agent's turns, the last is the one that got an answer.
        last_tries = {span.parent_id: key for key, span in self.requests.items()}
        for key, span in self.requests.items():
            turn, parent = self.turns[key], self.spans.get(span.parent_id)
            turn.facts = replace(turn.facts, subagent_id=self._agent_of(key) or None)
            request = turn.facts.request
            if request and parent and parent.usage and "request.usage" not in turn.ranks:
                counted = parent if last_tries[span.parent_id] == key else Span()
                request = replace(request, usage=counted.usage, cache_writes=counted.cache_writes)
                turn.facts = replace(turn.facts, request=request)

    def _place_items(self) -> bool:
        """Put each with its agent's request before it. Return whether the last run ended on a call that paused."""
        items = self.state.items.with_keys({item for span in self.spans.values() for item in span.items})
        last_requests = {self.places[key].owner: span.start for key, span in self.requests.items()}
        latest, paused_at = dict[str, str](), None
        for key, span in sorted(self.spans.items(), key=lambda each: (each[1].start, each[1].role != "request")):
            owner = self.places[key].owner
            if key in self.requests:
                latest[self._agent_of(key)] = key
            for item in filter(None, map(items.get, span.items)):
                count_in_turn(item, self.turns.get(item.turn_key), -1)
                item.turn_key = latest.get(self._agent_of(key), self.key)
                if span.awaits:
                    went_on = last_requests.get(owner, 0) > span.start
                    self._settle(item, ran=went_on, paused=not went_on and owner in self.agents)
                    paused_at = span.start if item.kind == "consent" else paused_at
                count_in_turn(item, self.turns.get(item.turn_key), +1)
        return paused_at is not None and not any(span.start > paused_at for span in self.requests.values())

    def _settle(self, item: Item, *, ran: bool, paused: bool) -> None:
        """A call with no result returned nothing if its agent went on, and paused for approval if it stopped."""
        self.state.read_parts([item])
        content, was = merge_item(self.state.parts[item.key]), (item.kind, item.outcome)
        item.kind, item.outcome = (
            "consent" if paused else content.step.kind,
            Outcome.OK if ran or paused else Outcome.OPEN,
        )
        item.title = label(f"Paused for approval: {content.step.title}" if paused else content.step.title, 160)
        if ran and was != (item.kind, item.outcome):
            self.placed.calls[item.key] = content

    def _describe_root(self, *, has_paused: bool) -> None:
        root, own = self.turns[self.key], [key for key in self.requests if not self.places[key].is_nested]
        root.question = next(filter(None, (self.turns[key].question for key in own)), root.question)
        if own and self.places[own[0]].top and (agent := self.spans.get(self.places[own[0]].owner)):
            self._name_the_sessions_agent(agent, self.turns[own[0]])
        if root.ranks.get("status", (0,))[0] == Stage.FINAL:
            return  # Its trace says how it ended.
        status, error, ended_at = self._ending(own, has_paused=has_paused)
        start = min(filter(None, (span.start for span in self.spans.values())), default=None)
        root.facts = replace(root.facts, status=status, error=error, started_at=start, completed_at=ended_at)

    def _name_the_sessions_agent(self, span: Span, first: Turn) -> None:
        session, request = self.state.session, first.facts.request
        model = (request and request.model) or self.turns[self.key].facts.requested_model or ""
        agent = Agent(name=label(span.name), model=model, tier=(request and request.tier) or "")
        rank = (Stage.UNDER_WAY.value, to_micros(END_OF_TIME) - span.start, 0, 0)  # The earliest wins.
        session.facts, session.ranks = merge(session.facts, session.ranks, SessionFacts(agent=agent), rank)

    def _ending(self, own_requests: list[str], *, has_paused: bool) -> tuple[str, str | None, int | None]:
        """The status, error and end of the last run. A trace has several if it was resumed."""
        ends = {key: span.end for key, span in self.spans.items() if not span.parent_id and span.end}
        if not ends:
            return "in_progress", None, None
        last = max(ends, key=lambda key: (ends[key], self.spans[key].start))
        if any(span.start > ends[last] for span in self.spans.values()):
            return "in_progress", None, None
        inside = {
            key: self.spans[key] for key, place in self.places.items() if place.top == last and not place.is_nested
        }
        agents = [span for span in inside.values() if span.role == "agent"]
        if error := next(filter(None, [*(span.error for span in agents[-1:]), self.spans[last].error]), None):
            return "failed", error, ends[last]
        request = self.requests[own_requests[-1]] if own_requests else Span()
        is_unanswered = request.awaits and not any(
            each.items and each.start >= request.start for each in self.spans.values()
        )
        return ("waiting", None, None) if has_paused or is_unanswered else ("completed", None, ends[last])


def _places(spans: dict[str, Span]) -> dict[str, _Place]:
    """Parents come before their children, and otherwise the order is kept. No depth can overflow the stack."""
    places: dict[str, _Place] = {}
    for key in spans:
        path: dict[str, None] = {}
        while key in spans and key not in places and key not in path:
            path[key], key = None, spans[key].parent_id
        for child in reversed(path):
            span, parent = spans[child], spans[child].parent_id
            if above := places.get(parent):
                owner = parent if spans[parent].role == "agent" else above.owner
                is_nested = above.is_nested or spans[parent].role == "call" or (span.role == "agent" and owner in spans)
                places[child] = _Place(owner, is_nested, above.top)
            else:
                places[child] = _Place(owner="" if parent in spans else parent, top="" if parent else child)
    return places
