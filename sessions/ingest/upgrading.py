"""Read stored sessions again after a release has changed what is derived from them, or how they are joined."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from django.db import transaction

from sessions.domain.records import OWN_CHANNELS, Entry, Record
from sessions.domain.rows import AGENTS_API
from sessions.formats.registry import format_of
from sessions.ingest.joining import lock_joins
from sessions.ingest.storing import join_stored
from sessions.log.models import Stream
from sessions.log.reading import read_entries
from sessions.projections.aliases import joined_streams
from sessions.projections.costs.metering import meter_due_environments
from sessions.projections.locking import catch_up, lock_sessions, sessions_to_upgrade
from sessions.projections.rebuilding import in_batches


def upgrade_sessions() -> Iterator[str]:
    """Each in a transaction of its own, so that this can be interrupted. Yield their ids."""
    for pk in sorted(sessions_to_upgrade().values_list("pk", flat=True)):
        stream = Stream.objects.select_related("project").get(pk=pk)
        project, key = stream.project, stream.name.removeprefix(Stream.SESSION_PREFIX)
        with transaction.atomic():
            lock_joins(project)
            catch_up([session := lock_sessions(project, [key])[key]])
            if session.runtime != AGENTS_API and not session.erased_at:
                for each in [*joined_streams(project.pk, key), stream]:
                    for entries in in_batches(read_entries(each)):
                        join_stored(project, _as_they_arrive(entries, key))
        yield key
    meter_due_environments()


def _as_they_arrive(entries: list[Entry], session_key: str) -> dict[str, list[Record]]:
    batch = defaultdict(list)
    for record in (entry.record for entry in entries if entry.origin.channel not in OWN_CHANNELS):
        format = format_of(record)
        if record.response_id:
            batch[record.response_id].append(record)
        elif format.group_of and format.fallback_session(record.body) == session_key:  # Nobody named its session.
            batch[session_key].append(replace(record, named_session=format.group_of(record.body)))
    return batch
