"""Log which response each one was found to continue. No one record says so, and a rebuild must find it."""

from collections import defaultdict
from itertools import groupby

from django.utils import timezone

from sessions.access.models import Project
from sessions.domain.call_ids import ANSWERED_KINDS
from sessions.domain.exact_json import Json
from sessions.domain.records import Channel, Origin, Record, split_address
from sessions.domain.times import to_micros
from sessions.formats.registry import format_of
from sessions.ingest.continuations import Continuation
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.log.segments import WATCHBILL, append
from sessions.projections.hooks import Changed, call_hooks
from sessions.projections.locking import lock_and_catch_up
from sessions.projections.models import Item, Session
from sessions.projections.projector import Work, project_entries


def record_continuations(project: Project, found: list[Continuation], origin: Origin | None = None) -> None:
    """With an `origin`, the calls that now have results are checked against the policy."""
    sessions = lock_and_catch_up(project, {each.later for each in found}) if found else {}
    if not (found := [each for each in found if not sessions[each.later].erased_at]):
        return
    kept = {sessions[each.later] for each in found}
    turns, by_turn = {id for each in found for id in each[:2]}, defaultdict[str, list[Item]](list)
    items = Item.objects.filter(turn__session__in=kept, turn__key__in=turns, kind__in=(*ANSWERED_KINDS, "result"))
    for item in items.select_related("turn", "session"):
        by_turn[item.turn.key if item.turn else ""].append(item)
    actions, now, calls = defaultdict[Session, list[Record]](list), to_micros(timezone.now()), list[Item]()
    for later, earlier, by_content in found:
        action: Json = {"type": "response.continued", "response_id": later, "previous_response_id": earlier}
        action["matched"] = "content" if by_content else "id"
        if results := _overlooked_results(by_turn[earlier], by_turn[later]):
            action["results"] = results
        actions[sessions[later]].append(Record(action, now))
        calls += by_turn[earlier]
    appended = append([(each.stream, records) for each, records in actions.items()], Origin(Channel.ACTION, WATCHBILL))
    project_entries(project, [Work(*each) for each in zip(actions, appended, strict=True)])
    if origin and calls:
        by_session = groupby(sorted(calls, key=lambda item: item.session_id), lambda item: item.session)
        call_hooks(project, [Changed(session, list(own)) for session, own in by_session], origin)


def _overlooked_results(earlier: list[Item], later: list[Item]) -> list[Json]:
    """Only now is it known which calls the request should answer, so its history is searched for the rest."""
    given, output = [item for item in later if item.is_input], [item for item in earlier if not item.is_input]
    unanswered = {item.call_id for item in output} - {
        item.call_id for item in (*output, *given) if item.kind == "result"
    }
    if not (unanswered - {""} and given):
        return []
    stream_id, ordinal = split_address(given[0].records[0])
    request = next(read_entries(Stream.objects.get(pk=stream_id), ordinal, at_once=1)).record
    return format_of(request).results_in_history(request.body, unanswered)
