"""Decide which session each response or trace is in, joining sessions that turn out to be one."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sessions.access.guard import lock_project
from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.domain.grouping import Grouping
from sessions.domain.records import Record
from sessions.formats.registry import format_of
from sessions.infrastructure import sql
from sessions.ingest.continuations import Continuation, find_continuations, forget_content, known_responses
from sessions.log.models import Stream
from sessions.log.segments import lock_streams
from sessions.projections.aliases import aliases_of, joined_on_content, joined_streams
from sessions.projections.duplicates import store_missing_fingerprints
from sessions.projections.locking import lock_and_catch_up
from sessions.projections.models import Alias, Session
from sessions.projections.rebuilding import empty, replay

JoinHook = Callable[[Project, str, str], None]
UNNAMED = ("resp_", "chatcmpl-", "trace_")
"""How the id of a session starts if nobody has given it a name."""
_hooks: list[JoinHook] = []


@dataclass
class Joins:
    actions: list[tuple[str, Json]] = field(default_factory=list)
    """What to log, and for which session."""
    into_erased: dict[str, str] = field(default_factory=dict)
    """Ids that belong with an erased session, although they cannot be made its aliases."""
    continued: list[Continuation] = field(default_factory=list)
    """Responses that have turned out to continue another in their session."""
    by_name: dict[str, list[str]] = field(default_factory=dict)
    """For each session that stays, the stored ones that nothing but a name has joined to it."""


def on_join(hook: JoinHook) -> None:
    """Have it called with the id that goes, and the id that stays."""
    if hook not in _hooks:
        _hooks.append(hook)


def lock_joins(project: Project) -> None:
    """Until the transaction ends. Take it before any stream's lock."""
    lock_project(project)


def join_sessions(project: Project, batch: Mapping[str, list[Record]]) -> Joins:
    """Join the sessions that these records show to be one. The records are redacted, and not yet stored."""
    joins = Joins()
    if not any(record.response_id or record.named_session for records in batch.values() for record in records):
        return joins
    lock_joins(project)
    stated, inferred = _links(batch), find_continuations(project, batch)
    mentioned = {name for link in inferred for name in (link.later, link.earlier)}
    known = aliases_of(project, {*batch, *mentioned, *(name for link in stated for name in link)})
    grouping = Grouping(known)
    for later, earlier in stated - _second_names(batch, known):
        grouping.link(later, earlier)
    # Other servers' responses have ids that look like names.
    names = set(filter(_is_named, grouping.names(mentioned))) if inferred else set()
    names -= known_responses(project, names)

    def both_named(one: set[str], other: set[str]) -> bool:
        return bool(names & one and names & other)

    joins.continued += (each for each in inferred if not each.by_content and grouping.link(*each[:2], both_named))
    stored = _whether_erased(project, grouping.names([*batch, *mentioned]))
    erased = {key for key, is_erased in stored.items() if is_erased}

    def in_doubt(one: set[str], other: set[str]) -> bool:
        return bool((names | erased) & (one | other))

    guessed = set[str]()
    for each in inferred:
        is_apart = each.by_content and not grouping.are_together(each.later, each.earlier)
        if each.by_content and grouping.link(each.later, each.earlier, unless=in_doubt):
            joins.continued.append(each)
            guessed.update([known.get(name, name) for name in each[:2]] if is_apart else ())
    groups, without_names = grouping.groups(), Grouping(known)
    for later, earlier in (*_links(batch, with_names=False), *(each[:2] for each in joins.continued)):
        without_names.link(later, earlier)
    linked = {key for group in groups for key in group}
    sessions: dict[str, Session] = {}
    if to_join := linked & stored.keys():
        # With the rest of the batch, so that they are all taken in the one order that prevents deadlock.
        untouched = {known.get(key, key) for key in batch} - linked
        lock_streams(project, (Stream.SESSION_PREFIX + key for key in to_join | untouched))
        sessions = lock_and_catch_up(project, to_join)
        store_missing_fingerprints(sessions.values())  # While each still has the stream that they would be made from.
    unstored = list[Alias]()
    for group in groups:
        members = [sessions[key] for key in sorted(group) if key in sessions]
        gone = next((each for each in members if each.erased_at), None)
        winner = gone.key if gone else min(group, key=lambda key: _rank(key, grouping.continuing))
        if strangers := [each.key for each in members if not without_names.are_together(each.key, winner)]:
            joins.by_name[winner] = strangers
        if gone:
            _join_to_erased(project, group, members, gone, joins)
        elif members:
            _join(project, group, members, winner, guessed & group, joins)
        else:
            unstored += _aliases(project, group, winner, guessed)
    Alias.objects.bulk_create(unstored)
    if erased:
        forget_content(project, erased)
    return joins


def in_chains(batch: Mapping[str, list[Record]]) -> list[list[str]]:
    """The batch's ids, grouped as its own records link them, with each response after the one that it continues."""
    grouping, earlier = Grouping({}), defaultdict(list)
    for later, other in sorted(_links(batch)):
        earlier[later].append(other)
        grouping.link(later, other)
    group_of = {key: place for place, group in enumerate(grouping.groups()) for key in group}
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


def _links(batch: Mapping[str, list[Record]], *, with_names: bool = True) -> set[tuple[str, str]]:
    return {
        (record.response_id or key, other)
        for key, records in batch.items()
        for record in records
        if record.response_id or record.named_session
        for other in filter(None, [record.named_session * with_names, *format_of(record).predecessors(record.body)])
    }


def _second_names(batch: Mapping[str, list[Record]], known: Mapping[str, str]) -> set[tuple[str, str]]:
    """The links to pass over. A job that serves many users in one trace must not make one session of all theirs."""
    links = set[tuple[str, str]]()
    for key, records in batch.items():
        named = [each for each in records if each.named_session not in ("", key)]
        ranked = [(rank(each.body), each.named_session) for each in named if (rank := format_of(each).group_rank)]
        first = min(ranked)[1] if ranked and key not in known else ""
        links.update((key, name) for _, name in ranked if name != first)
    return links


def _whether_erased(project: Project, keys: set[str]) -> dict[str, bool]:
    """For those of these sessions that are stored."""
    statement = f"""SELECT key, erased_at IS NOT NULL OR inherits_erasure FROM {Session._meta.db_table}
                    WHERE project_id = %s AND key IN %s"""
    return {key: bool(is_erased) for key, is_erased in sql.fetch(statement, project.pk, list(keys))}


def _is_named(key: str) -> bool:
    return not key.startswith(UNNAMED)


def _rank(key: str, continuing: set[str]) -> tuple[bool, bool, bool, str]:
    """The application's own name first, then a conversation's, then the earliest response's, in any order."""
    # Which of two names continues the other depends on which arrived first, so only responses are ranked by that.
    is_response = not _is_named(key)
    return is_response, key.startswith("conv_"), is_response and key in continuing, key


def _join(
    project: Project, group: set[str], members: list[Session], winner: str, guessed: set[str], joins: Joins
) -> None:
    """`guessed` are the ids that only content links to another."""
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
    Alias.objects.bulk_create(_aliases(project, group, winner, guessed))
    for name in names:
        for hook in _hooks:
            hook(project, name, winner)
    if names and held and held[0]:
        joins.actions.append((winner, {"type": "hold.placed", "reason": held[0].reason}))


def _aliases(project: Project, group: set[str], winner: str, guessed: set[str]) -> list[Alias]:
    return [Alias(project=project, key=key, session_key=winner, by_content=key in guessed) for key in group - {winner}]


def _join_to_erased(project: Project, group: set[str], members: list[Session], erased: Session, joins: Joins) -> None:
    """Those that hold records stay apart, to be erased in their turn unless they are under a hold."""
    unseen = group - {each.key for each in members}
    Alias.objects.bulk_create(Alias(project=project, key=key, session_key=erased.key) for key in unseen)
    for each in members:
        if each.erased_at:
            continue
        if joined_on_content(project.pk, each.key):
            joins.actions.append((each.key, {"type": "erasure.not_inherited", "from": erased.key}))
        else:
            joins.into_erased[each.key] = erased.key
            joins.actions += [(each.key, {"type": "erasure.inherited", "from": erased.key})] * (
                not each.inherits_erasure
            )
