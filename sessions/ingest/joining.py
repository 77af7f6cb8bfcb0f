"""Decide which session each response is in, joining sessions that turn out to be one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.records import Record
from sessions.formats.registry import format_of
from sessions.log.models import Stream
from sessions.log.segments import lock_streams
from sessions.projections.aliases import aliases_of, joined_streams
from sessions.projections.locking import catch_up, lock_sessions
from sessions.projections.models import Alias, Session
from sessions.projections.rebuilding import empty, replay

JoinHook = Callable[[Project, str, str], None]
_hooks: list[JoinHook] = []


@dataclass
class Joins:
    actions: list[tuple[str, Json]] = field(default_factory=list)
    """What to log, and for which session."""
    into_erased: dict[str, str] = field(default_factory=dict)
    """Ids that belong with an erased session, although they cannot be made its aliases."""


def on_join(hook: JoinHook) -> None:
    """Have it called with the id that goes, and the id that stays."""
    if hook not in _hooks:
        _hooks.append(hook)


def lock_joins(project: Project) -> None:
    """Until the transaction ends. Take it before any stream's lock."""
    list(Project.objects.filter(pk=project.pk).select_for_update(no_key=True).values_list("pk"))


def join_responses(project: Project, batch: Mapping[str, list[Record]]) -> Joins:
    links, joins = _links(batch), Joins()
    if not any(record.response_id for records in batch.values() for record in records):
        return joins
    lock_joins(project)
    known = aliases_of(project, {*batch, *(name for link in links for name in link)})
    links = {(known.get(later, later), known.get(earlier, earlier)) for later, earlier in links}
    links = {(later, earlier) for later, earlier in links if later != earlier}
    groups, continuing = _groups(links), {later for later, _ in links}
    stored = set(
        project.sessions.filter(key__in=[key for group in groups for key in group]).values_list("key", flat=True)
    )
    # All at once, so that they are taken in the one order that prevents deadlock.
    winners = [min(group, key=lambda key: _rank(key, continuing)) for group in groups]
    untouched = {known.get(key, key) for key in batch} - {key for group in groups for key in group}
    lock_streams(project, (Stream.SESSION_PREFIX + key for key in {*stored, *untouched}))
    sessions = lock_sessions(project, stored - aliases_of(project, stored).keys()) if stored else {}
    catch_up(sessions.values())
    for group, winner in zip(groups, winners, strict=True):
        members = [sessions[key] for key in sorted(group) if key in sessions]
        if erased := next((each for each in members if each.erased_at), None):
            _join_to_erased(project, group, members, erased, joins)
        else:
            _join(project, group, members, winner, joins)
    return joins


def in_chains(batch: Mapping[str, list[Record]]) -> list[list[str]]:
    """The batch's ids, grouped as its own records link them, with each response after the one that it continues."""
    links, earlier = sorted(_links(batch)), defaultdict(list)
    for later, other in links:
        earlier[later].append(other)
    group_of = {key: place for place, group in enumerate(_groups(links)) for key in group}
    chains: defaultdict[int | str, list[str]] = defaultdict(list)
    waiting = set(batch)
    for last in batch:
        path, key = [], last if last in waiting else None
        while key is not None:
            waiting.remove(key)
            path.append(key)
            key = next((other for other in earlier[key] if other in waiting), None)
        chains[group_of.get(last, last)] += reversed(path)
    return list(chains.values())


def _links(batch: Mapping[str, list[Record]]) -> set[tuple[str, str]]:
    return {
        (record.response_id, other)
        for records in batch.values()
        for record in records
        if record.response_id
        for other in filter(None, [record.named_session, *format_of(record).predecessors(record.body)])
    }


def _groups(links: Iterable[tuple[str, str]]) -> list[set[str]]:
    neighbours, groups = defaultdict(set), []
    for one, other in links:
        neighbours[one].add(other)
        neighbours[other].add(one)
    while neighbours:
        group, frontier = set[str](), [next(iter(neighbours))]
        while frontier:
            group.add(key := frontier.pop())
            frontier += neighbours.pop(key, ())
        groups.append(group)
    return groups


def _rank(key: str, continuing: set[str]) -> tuple[bool, bool, bool, str]:
    """The application's own name first, then a conversation's, then the earliest response's, in any order."""
    # Which of two names continues the other depends on which arrived first, so only responses are ranked by that.
    is_response = key.startswith("resp_")
    return is_response, key.startswith("conv_"), is_response and key in continuing, key


def _join(project: Project, group: set[str], members: list[Session], winner: str, joins: Joins) -> None:
    losers, held = [each for each in members if each.key != winner], [each.facts.hold for each in members if each.held]
    names, kept = [each.key for each in losers], next((each for each in members if each.key == winner), None)
    for loser in sorted(losers, key=lambda each: -each.item_count):
        old_key = loser.key
        if kept is None:
            # Its rows stay, under the new id. Otherwise a chain that arrives newest first would be replayed each time.
            [loser.stream] = lock_streams(project, [Stream.SESSION_PREFIX + winner]).values()
            loser.key, kept = winner, loser
            loser.save(update_fields=["key", "stream"])
        else:
            streams = [*joined_streams(project.pk, old_key), loser.stream]
            empty(loser)
            loser.delete()
            replay(streams, kept)
        project.aliases.filter(session_key=old_key).update(session_key=winner)
    joins.actions += [(winner, {"type": "session.joined", "session_id": name}) for name in names]
    Alias.objects.bulk_create(Alias(project=project, key=key, session_key=winner) for key in group - {winner})
    for name in names:
        for hook in _hooks:
            hook(project, name, winner)
    if names and held and held[0]:
        joins.actions.append((winner, {"type": "hold.placed", "reason": held[0].reason}))


def _join_to_erased(project: Project, group: set[str], members: list[Session], erased: Session, joins: Joins) -> None:
    """Those that hold records stay apart, to be erased in their turn unless they are under a hold."""
    unseen = group - {each.key for each in members}
    Alias.objects.bulk_create(Alias(project=project, key=key, session_key=erased.key) for key in unseen)
    for each in members:
        if not each.erased_at:
            joins.into_erased[each.key] = erased.key
            joins.actions += [(each.key, {"type": "erasure.inherited", "from": erased.key})] * (
                not each.inherits_erasure
            )
