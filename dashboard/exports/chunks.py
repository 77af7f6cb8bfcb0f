"""The rows of a few sessions, read in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from django.db.models import Count, Exists, OuterRef, Q

from approvals.core.calls import sessions_of
from approvals.core.requesters import Directory, Requester
from approvals.models import ApprovalRequest, Decision, Edit
from dashboard.exports.selection import Selection
from sessions.connectors.completeness import Completeness, Gap
from sessions.domain.call_ids import is_provider_call_id
from sessions.domain.notes import ApprovalStep, NoteKind
from sessions.projections.comments import StepComment, comments_on
from sessions.projections.contents import with_content
from sessions.projections.costs.models import Charge
from sessions.projections.edits import Edits, approval_notes
from sessions.projections.findings.models import Finding
from sessions.projections.findings.risks import with_risks
from sessions.projections.models import Item, Label, Note, Session, Task, Turn

SESSIONS_PER_CHUNK = 100
ITEMS_PER_FETCH = 20


class Chunk:
    """Each list is read once, so every table of a report has the same rows though a session is still running."""

    def __init__(self, selection: Selection, keys: list[str]) -> None:
        self.selection, self.keys = selection, keys
        found = selection.project.sessions.filter(key__in=keys).defer("packed_state").order_by("started_at", "pk")
        self.sessions: dict[int, Session] = {session.pk: session for session in found}
        self._ours = Q(session__in=list(self.sessions))

    @cached_property
    def _all_tasks(self) -> list[Task]:
        tasks = list(Task.objects.filter(self._ours).order_by("session__started_at", "session", "dated_at", "key"))
        for task in tasks:
            task.session = self.sessions[task.session_id]
        return tasks

    @cached_property
    def tasks(self) -> list[Task]:
        return [task for task in self._all_tasks if self.selection.includes(task.dated_at)]

    @cached_property
    def charges(self) -> list[tuple[Task, Charge]]:
        by_task = defaultdict(list)
        for charge in (
            Charge.objects.filter(task__session__in=list(self.sessions)).select_related("rate").order_by("pk")
        ):
            by_task[charge.task_id].append(charge)
        return [(task, charge) for task in self.tasks for charge in by_task[task.pk]]

    @cached_property
    def findings(self) -> list[Finding]:
        """Whatever their dates, since one can be raised long after what it is about."""
        findings = list(Finding.objects.filter(self._ours).order_by("session__started_at", "session", "at", "pk"))
        for finding in findings:
            finding.session = self.sessions[finding.session_id]
        return with_risks(self.selection.project, findings)

    @cached_property
    def flagged_steps(self) -> dict[tuple[int, str], str]:
        """The title of each step that a finding is about, by session and key."""
        flagged = Exists(Finding.objects.filter(session=OuterRef("session"), item_key=OuterRef("key")))
        items = Item.objects.filter(self._ours, flagged)
        return {(item.session_id, item.key): self.title_of(item) for item in items}

    @cached_property
    def comments(self) -> list[StepComment]:
        """Whatever their dates, as for findings."""
        place = {pk: number for number, pk in enumerate(self.sessions)}
        return sorted(comments_on(self.sessions.keys()), key=lambda each: place[each.session_id])

    def title_of(self, item: Item) -> str:
        return edit.beside(item.title) if (edit := self.edits.of(item)) else item.title

    @cached_property
    def edits(self) -> Edits:
        return Edits(self._approval_notes)

    @cached_property
    def _approval_notes(self) -> list[Note]:
        return approval_notes(self.selection.project.pk, self.sessions.keys())

    @cached_property
    def requests(self) -> list[ApprovalRequest]:
        place = {key: number for number, key in enumerate(self.keys)}
        elsewhere = self._asked_elsewhere
        found = self.selection.requests().filter(Q(session_id__in=self.keys) | Q(pk__in=list(elsewhere)))
        return sorted(
            found.prefetch_related("policy").defer("output_json"),
            key=lambda each: (place[elsewhere.get(each.pk, each.session_id)], each.created_at),
        )

    @cached_property
    def requesters(self) -> dict[str, list[Requester]]:
        project = self.selection.project
        directory, sessions = Directory(project), sessions_of(project, self.requests)
        return {each.id: directory.identify(each, sessions) for each in self.requests}

    @cached_property
    def _asked_elsewhere(self) -> dict[str, str]:
        """Requests for our calls under names that the report leaves out, each with the session that it goes under."""
        items = Item.objects.exclude(call_id="")
        requests = self.selection.requests().filter(call_id__in=items.filter(self._ours).values("call_id"))
        others = requests.exclude(session_id__in=self.keys).values_list("pk", "session_id", "call_id")
        if not (found := [each for each in others if is_provider_call_id(each[2])]):
            return {}
        reported = self.selection.sessions()
        own = set(reported.filter(key__in={key for _, key, _ in found}).values_list("key", flat=True))
        # Several sessions can record one call, and its request is counted once, under the first of them.
        recorded = items.filter(session__in=reported.values("pk"), call_id__in={call for _, _, call in found})
        first = dict(recorded.order_by("-session").values_list("call_id", "session"))
        return {
            pk: self.sessions[first[call]].key
            for pk, key, call in found
            if key not in own and first.get(call) in self.sessions
        }

    @cached_property
    def decisions(self) -> defaultdict[str, list[Decision]]:
        by_request = defaultdict(list)
        for decision in Decision.objects.filter(self._of_requests).select_related("member__user"):
            by_request[decision.request_id].append(decision)
        return by_request

    @cached_property
    def editors(self) -> defaultdict[str, list[str]]:
        by_request = defaultdict(list)
        for edit in Edit.objects.filter(self._of_requests).select_related("member__user").defer("replaced_json"):
            by_request[edit.request_id].append(edit.member.actor)
        return by_request

    @cached_property
    def approval_steps(self) -> defaultdict[str, list[Note]]:
        by_request = defaultdict(list)
        for note in self._approval_notes:
            by_request[note.facts_as(ApprovalStep).approval_id].append(note)
        return by_request

    @cached_property
    def metadata(self) -> defaultdict[int, dict[str, str]]:
        by_session: defaultdict[int, dict[str, str]] = defaultdict(dict)
        for label in Label.objects.filter(self._ours).order_by("name"):
            by_session[label.session_id][label.name] = label.value
        return by_session

    @cached_property
    def completeness(self) -> dict[int, Completeness]:
        """As on a session's page, but without the count of traces."""
        watches = {each.session_id: each for each in self.selection.project.watches.filter(session_id__in=self.keys)}
        found = {pk: Completeness(0, 0, 0, [], watches.get(session.key)) for pk, session in self.sessions.items()}
        roots = Turn.objects.filter(self._ours, subagent_key="").values_list("session")
        for pk, turns, live in roots.annotate(turns=Count("pk"), live=Count("pk", filter=Q(streamed=True))):
            found[pk].root_turns, found[pk].live_turns = turns, live
        for note in Note.objects.filter(self._ours, kind=NoteKind.GAP).order_by("at", "key"):
            found[note.session_id].gaps.append(Gap.of(note))
        return found

    @cached_property
    def erased(self) -> list[Session]:
        """With their state, which says who erased them and why."""
        return list(Session.objects.filter(pk__in=list(self.sessions), erased_at__isnull=False).order_by("started_at"))

    def calls(self) -> Iterator[Item]:
        """Stream the calls, since one session can have tens of thousands, each with a long output."""
        elsewhen = {(each.session_id, each.key) for each in self._all_tasks} - {
            (each.session_id, each.key) for each in self.tasks
        }
        items = Item.objects.filter(self._ours, ~Q(tool="") | Q(kind__in=("result", "search", "page")))
        items = items.select_related("turn").defer("turn__packed_state")
        for item in with_content(
            items.order_by("session__started_at", "session", *Item.ORDER).iterator(ITEMS_PER_FETCH)
        ):
            if not (item.turn and (item.session_id, item.turn.task_key) in elsewhen):
                item.session = self.sessions[item.session_id]
                yield item

    @property
    def _of_requests(self) -> Q:
        ours = Q(request__project=self.selection.project, request__session_id__in=self.keys)
        return ours | Q(request__in=list(self._asked_elsewhere))
