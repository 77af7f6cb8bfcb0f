"""In any order of events: nothing guarded changes unless two different admins stood behind that very change.

Who is an admin, and who has backed what, is followed here by hand.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count
from random import Random

import time_machine
from django.db import transaction
from django.utils import timezone
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from approvals.core.policy_changes import SAVE_POLICY
from sessions.access.keys import create_key, find_key
from sessions.changes import deciding, people, second_admin
from sessions.changes.credentials import new_key, new_link
from sessions.changes.proposing import apply_steps, submit
from sessions.infrastructure.errors import Refused
from tests.sessions.changes.support import rules_of

NAMES = ["ann", "bob", "cat", "rae"]
SHELL = "command line"
# From a seed, because left to itself Hypothesis spends a short test on the simplest choices.
CHANCE = st.integers(0, 2**32)


@dataclass
class Proposal:
    change: object
    proposer: str
    backers: set
    expires_at: datetime
    policies_seen: list | None
    open: bool = True


def any_step(random):
    user = random.choice(NAMES)
    return random.choice(
        [
            SAVE_POLICY.step(source=f"rules: [] # {random.random()}"),
            SAVE_POLICY.step(source=f"rules: [] # {random.random()}"),
            people.SET_ROLES.step(user=user, roles=random.choice([["admin"], ["reviewer"], ["admin", "reviewer"]])),
            people.SET_ROLES.step(user=user, roles=["viewer"]),
            people.SET_GROUPS.step(user=user, groups=["finance"]),
            people.REACTIVATE.step(user=user),
            new_key("bot", ["ask"])[0],
            new_link("reset", "rae")[0],
            second_admin.TURN_OFF.step(),
        ]
    )


class TwoAdmins(RuleBasedStateMachine):
    def __init__(self, project, members, keys, clock, seen, opening):
        super().__init__()
        self.project, self.members, self.keys, self.clock, self.seen = project, members, keys, clock, seen
        self.opening, self.savepoint = opening, transaction.savepoint()
        self.proposals, self.agreed, self.moves = [], rules_of(project), count()
        self.propose(0)
        self.propose(1)

    def teardown(self):
        transaction.savepoint_rollback(self.savepoint)

    def random(self, chance):
        return Random(f"{self.opening} {chance} {next(self.moves)}")

    def admins(self):
        return {name for name, roles, active, *_ in self.agreed["members"] if active and "admin" in roles}

    def pick(self, random):
        return random.choice([each for each in self.proposals if each.open or random.random() < 0.2] or self.proposals)

    @rule(chance=CHANCE)
    def propose(self, chance):
        random = self.random(chance)
        name = random.choice([*sorted(self.admins()), SHELL])
        steps = [any_step(random) for _ in range(random.randint(1, 2))]
        by = SHELL if name == SHELL else random.choice([self.members[name], self.keys[name]])
        with suppress(Refused):
            if change := submit(self.project, steps, by=by):
                policies = self.agreed["policies"] if any(step.kind == SAVE_POLICY.name for step in steps) else None
                if change not in [each.change for each in self.proposals]:
                    self.proposals.append(Proposal(change, name, {name}, timezone.now() + timedelta(7), policies))

    @precondition(lambda self: self.proposals)
    @rule(chance=CHANCE)
    def approve(self, chance):
        proposal = self.pick(random := self.random(chance))
        for name in random.choices(NAMES, k=3):
            try:
                change = deciding.approve(proposal.change, by=self.members[name])
            except Refused:
                self.seen["refused to its proposer" if name == proposal.proposer else "refused"] += 1
                continue
            assert name in self.admins() - proposal.backers
            proposal.backers.add(name)
            if change.status == "applied":
                self.applied(proposal)
            self.nothing_else_has_changed()

    def applied(self, proposal):
        assert proposal.open
        assert len(proposal.backers & self.admins()) >= 2
        assert proposal.proposer in {SHELL, *self.admins()}
        assert timezone.now() < proposal.expires_at
        assert proposal.policies_seen in (None, self.agreed["policies"])
        self.seen["applied from a shell" if proposal.proposer == SHELL else "applied"] += 1
        proposal.open = False
        second_admin.turn_on(self.project, by="a test")
        self.agreed = rules_of(self.project)

    @precondition(lambda self: self.proposals)
    @rule(chance=CHANCE)
    def reject_or_withdraw(self, chance):
        proposal = self.pick(random := self.random(chance))
        with suppress(Refused):
            random.choice([deciding.reject, deciding.withdraw])(proposal.change, by=self.members[random.choice(NAMES)])
            proposal.open = False
            self.seen["ended"] += 1

    @rule(chance=CHANCE)
    def forget_to_ask(self, chance):
        with suppress(Refused):
            apply_steps(self.project, [any_step(self.random(chance))], "a forgetful route")

    @rule(sweep=st.booleans())
    def wait(self, sweep):
        self.clock.shift(timedelta(days=4))
        if sweep:
            deciding.end_lapsed_changes()

    @invariant()
    def nothing_else_has_changed(self):
        assert rules_of(self.project) == self.agreed
        assert len(self.admins()) >= 2


def test_nothing_guarded_changes_without_two_different_admins(project, member):
    members = {name: member("reviewer" if name == "rae" else "admin", name=name) for name in NAMES}
    keys = {name: find_key(create_key(project, "ci", ["read"], owner=members[name], by="a test")) for name in NAMES}
    second_admin.turn_on(project, by="a test")
    seen = Counter()
    with time_machine.travel(timezone.now()) as clock:
        for opening in range(5):
            machine = seed(opening)(lambda opening=opening: TwoAdmins(project, members, keys, clock, seen, opening))
            run_state_machine_as_test(machine, settings=settings(max_examples=2, stateful_step_count=15))
    assert set(seen) == {"applied", "applied from a shell", "refused", "refused to its proposer", "ended"}
