"""Decide the calls of a response in the background. The upstream keeps it, and many readers can come for it."""

from dashboard.gateway.amendments import find_amendment, save_amendments
from dashboard.gateway.calls import Decision, ProposedCall, call_in, needs_another_round
from dashboard.gateway.continuing import require_not_erased
from dashboard.gateway.deciding import CallDecider
from dashboard.gateway.errors import unreadable_reply
from dashboard.gateway.gating import AskedCall, release
from dashboard.gateway.progress import Progress
from dashboard.gateway.response_amendments import CONTINUED, CONVERSATION, amendments


class BackgroundDecider(CallDecider):
    """The first reader to find all the calls decided claims them. The others are given the same outcome."""

    _has_requests = False

    def _is_kept(self) -> bool:
        return self._has_requests

    def _keep(self, progress: Progress) -> None:
        self._has_requests = True

    def _ask(self, progress: Progress, calls: list[ProposedCall]) -> list[AskedCall]:
        if self._outcome(progress, calls) is not None:  # No later rule can take back what has been shown.
            return [AskedCall(call) for call in calls]
        self._has_requests = self._admitted.project.approval_requests.filter(turn_id=progress.response_id).exists()
        return super()._ask(progress, calls)

    def _release(self, progress: Progress, asked: list[AskedCall]) -> list[Decision]:
        project, patches = self._admitted.project, {}
        require_not_erased(project, progress.response_id)  # Its lock also makes readers take turns.
        if (decisions := self._outcome(progress, [each.call for each in asked])) is None:
            decisions = release(self._admitted, progress.response_id, asked, again=True)
            outcome = [[each.call.item, each.shown, each.answers, each.is_refusal] for each in decisions]
            patches[_anchor_of(progress)] = {"decisions": outcome}
        if not needs_another_round(decisions):
            # Each round leads to the next already, and a conversation must be given an answer only once.
            left_out = (CONTINUED,) if patches else (CONTINUED, CONVERSATION)
            found = amendments(progress, decisions, self._admitted.key.pk)
            patches |= {anchor: patch for anchor, patch in found.items() if not anchor.startswith(left_out)}
        save_amendments(project, progress.response_id, patches)
        return decisions

    def _outcome(self, progress: Progress, calls: list[ProposedCall]) -> list[Decision] | None:
        if (kept := find_amendment(self._admitted.project, _anchor_of(progress)).get("decisions")) is None:
            return None
        if [call_in(item) for item, *_ in kept] != calls:
            raise unreadable_reply("The upstream's response has other calls than those that were decided")
        return [
            Decision(call, call.item if shown == item else shown, answers, is_refusal)
            for call, (item, shown, answers, is_refusal) in zip(calls, kept, strict=True)
        ]


def _anchor_of(progress: Progress) -> str:
    return f"decided {progress.response_id}"
