"""Whatever the order of votes, edits, expiry, freezes and claims: one release at most, of what the right people saw."""

from contextlib import suppress
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from approvals.core import freezes, releasing, voting
from approvals.core.asking import ask
from approvals.models import ApprovalRequest
from approvals.policy.rules import Call
from sessions.infrastructure.errors import Refused
from tests.approvals.support import let_the_deadline_pass, policy

RIGHT_PEOPLE = ["first", "second", "third", "fourth"]
PEOPLE = st.sampled_from([*RIGHT_PEOPLE, "requester", "outsider"])
RARELY = st.integers(0, 5).map(lambda roll: roll == 5)


def test_a_call_is_released_at_most_once_with_the_arguments_that_a_quorum_saw(project, reviewer_key):
    policy(project, "tool: pay, action: review, approvals: 2, reviewers: finance")
    people = {name: reviewer_key(name, "finance").member for name in [*RIGHT_PEOPLE, "requester"]}
    people["outsider"] = reviewer_key("outsider").member
    sessions, released_in_all = count(), []

    class Approval(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            project.freezes.all().delete()
            self.id = ask(
                project, f"s{next(sessions)}", "c", Call("pay", {"n": 0}), by="app", requested_by="requester"
            )[0].pk
            self.screens = dict.fromkeys(people, (0, {"n": 0}))
            self.approved_by, self.editors, self.released = [], set(), []
            self.dead = self.frozen = False

        def request(self):
            return ApprovalRequest.objects.get(pk=self.id)

        @initialize(edited=st.booleans())
        def start(self, edited):
            if edited:
                self.edit("fourth", 1)
                self.everyone_reads()

        @rule()
        def everyone_reads(self):
            self.screens = dict.fromkeys(people, (self.request().revision, self.request().arguments))

        @rule(names=st.lists(PEOPLE, min_size=1, max_size=3))
        def approve(self, names):
            for name in names:
                with suppress(Refused):
                    voting.decide(self.request(), by=people[name], approve=True, revision=self.screens[name][0])
                    self.approved_by.append((name, self.screens[name][1]))

        @rule(name=PEOPLE, amount=st.integers(0, 2))
        def edit(self, name, amount):
            with suppress(Refused):
                voting.edit(self.request(), {"n": amount}, by=people[name], revision=self.screens[name][0])
                self.editors.add(name)
                self.approved_by.clear()

        @rule(name=PEOPLE, now=RARELY)
        def deny(self, name, now):
            with suppress(Refused):
                if now:
                    voting.decide(self.request(), by=people[name], approve=False, reason="No")
                    self.dead = True

        @rule(now=RARELY)
        def expire(self, now):
            if now:
                let_the_deadline_pass()
                self.dead = True

        @precondition(lambda self: self.approved_by)
        @rule()
        def freeze_or_thaw(self):
            if self.frozen:
                freezes.lift_freeze(project.freezes.get(), by="op")
            else:
                freezes.freeze(project, "tool", "pay", "Incident", by="op")
            self.frozen = not self.frozen

        @rule()
        def claim(self):
            request, due = (
                self.request(),
                not (self.dead or self.frozen or self.released) and len(self.approved_by) == 2,
            )
            with suppress(Refused):
                releasing.claim(request, by="app", idempotency_key=f"key {next(sessions)}")
                assert due
                self.released.append(request.arguments)
                released_in_all.append(request.revision)
            assert self.released or not due

        def teardown(self):
            """Each run ends by trying for a release, from wherever it has got to."""
            for step in (lambda: self.approve(people), self.claim, self.everyone_reads) * 2:
                step()
                self.only_what_a_quorum_saw_is_released()

        @invariant()
        def only_what_a_quorum_saw_is_released(self):
            assert len(self.released) <= 1
            for arguments in self.released:
                saw_it = {name for name, seen in self.approved_by if seen == arguments}
                assert len(saw_it & set(RIGHT_PEOPLE) - self.editors) >= 2

    run_state_machine_as_test(Approval, settings=settings(max_examples=40, stateful_step_count=15))
    assert 0 in released_in_all
    assert any(released_in_all), "No run released edited arguments, so that path was not tested."
