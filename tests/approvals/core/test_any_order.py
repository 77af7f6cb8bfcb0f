"""In any order of events: no call is released twice, with other arguments, or under a weaker rule than is due.

What is due is worked out here by hand, without the policy engine.
"""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count
from random import Random

import pytest
import time_machine
from django.db import connection
from django.utils import timezone
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from approvals.core import freezes, releasing, voting
from approvals.core.asking import ask
from approvals.core.sweeping import sweep_requests
from approvals.core.verifying import approvals_fault
from approvals.models import ApprovalRequest
from approvals.policy.reading import read_policy
from approvals.policy.rules import Call
from sessions.infrastructure.errors import Refused
from tests.approvals.support import CALL_ID, policy
from tests.support.captures import T0, item, session, store, turn

GROUPS = {"first": {"finance"}, "second": {"finance"}, "third": {"finance"}, "guard": {"security"}}
DENIED, ALLOWED, ANYONE = (len(GROUPS) + 1, None), (0, None), (1, None)


def strict(tool, agent, amount):
    if tool == "admin.pay":
        return 1, "security"
    if agent in ("trainee", None) and amount > 100:
        return DENIED
    return (2, "finance") if amount > 100 or agent in ("trainee", None) else ALLOWED


def lenient(tool, agent, amount):
    return ANYONE if tool == "admin.pay" or agent in ("trainee", None) else ALLOWED


POLICIES = {
    strict: (
        "tool: admin.*, action: review, reviewers: security",
        """tool: pay, when: 'agent == "trainee" && args.amount > 100', action: deny""",
        """tool: pay, when: 'agent == "trainee" || args.amount > 100', action: review, """
        "approvals: 2, reviewers: finance",
        "tool: pay, action: allow",
    ),
    lenient: ("""tool: pay, when: 'agent == "trainee"', action: review""", "tool: pay, action: allow"),
}
AGENTS, AMOUNTS = ["senior", "senior", "trainee"], [5, 50, 500]
PAIRS = [("ticket", "sess"), ("resp_a", "resp_b"), ("ticket", "resp_a")]
FREEZES = [None, ("project", ""), ("tool", "pay"), ("tool", "admin.*"), ("agent", "trainee")]
WHICH, RARELY = st.integers(0, 1), st.integers(0, 3).map(lambda roll: roll == 3)
OPENINGS = 24


@dataclass
class Asked:
    """What the test knows of one request."""

    id: str
    demands: object
    amount: int
    as_text: bool
    sessions: set = field(default_factory=set)
    agents: set = field(default_factory=set)
    tools: set = field(default_factory=set)
    voters: set = field(default_factory=set)
    editors: set = field(default_factory=set)
    over: bool = False


class Approvals(RuleBasedStateMachine):
    def __init__(self, project, people, clock, run, seen, opening):
        super().__init__()
        self.opening = opening
        self.project, self.people, self.clock, self.run, self.seen = project, people, clock, run, seen
        self.requests, self.captured, self.released, self.frozen, self.joined = {}, {}, [], None, False
        project.freezes.all().delete()

    def named(self, name):
        return name if name == "call_0" else f"{name}X{self.run}"

    def with_joined(self, sessions):
        responses = {"resp_a", "resp_b"}
        return sessions | responses if self.joined and sessions & responses else sessions

    def pick(self, which):
        asked = list(self.requests.values())[which % len(self.requests)]
        return asked, ApprovalRequest.objects.get(pk=asked.id)

    @initialize()
    def start(self):
        """One call id under two names."""
        draw = Random(self.opening).choice
        self.change_policy(draw([strict, lenient]))
        self.amount, self.call, self.names = draw(AMOUNTS), draw([CALL_ID, CALL_ID, "call_0"]), draw(PAIRS)
        self.agent_of = {name: draw(AGENTS) for name in ("ticket", "sess", "resp_a")}
        self.agent_of["resp_b"] = self.agent_of["resp_a"]
        self.ask(0, draw([*AGENTS, None]), draw([False, False, True]), draw([False, True]))
        self.freeze(draw([None, draw(FREEZES)]))
        if draw([False, True]):
            self.ask(1, draw(AGENTS), namespaced=False, as_text=False)
        if draw([False, True]):
            self.capture(1, draw([False, True]))
        if draw([False, True]):
            self.edit(0, draw(AMOUNTS), "third")

    @rule(demands=st.sampled_from([strict, lenient]))
    def change_policy(self, demands):
        self.demands = demands
        policy(self.project, *POLICIES[demands])

    @rule(which=WHICH, agent=st.sampled_from([*AGENTS, None]), namespaced=RARELY, as_text=st.booleans())
    def ask(self, which, agent, namespaced, as_text):
        name, call = self.names[which], self.call
        tool, arguments = "admin.pay" if namespaced else "pay", {"amount": self.amount}
        sent = Call(tool, json.dumps(arguments) if as_text else arguments, agent)
        request, opened = ask(self.project, self.named(name), self.named(call), sent, by="app")
        asked = self.requests.setdefault(request.id, Asked(request.id, self.demands, self.amount, as_text))
        asked.sessions.add(name)
        if request.status not in ("pending", "approved") and not opened:
            return  # It has settled, so nothing that is said of it now can matter.
        asked.tools.add(tool)
        asked.agents |= {agent} - {None}

    @rule(which=WHICH, namespaced=RARELY)
    def capture(self, which, namespaced):
        name, call = self.names[which], self.call
        if call in self.captured.setdefault(name, {}):
            return
        key, agent = self.named(name), self.agent_of[name]
        made = item("function_call", f"fc_{key}_{call}", f"turn_{key}", call_id=self.named(call), name="pay")
        made |= {"arguments": json.dumps({"amount": self.amount})} | ({"namespace": "admin"} if namespaced else {})
        if name.startswith("resp_"):
            store(self.project, self.response(name, output=[made]))
        else:
            started = turn(f"turn_{key}", seconds=None, status="in_progress", session_id=key)
            store(self.project, session(key, name=agent), started, made)
        self.captured[name][call] = "admin.pay" if namespaced else "pay"

    def response(self, name, **fields):
        usual = {"object": "response", "created_at": T0, "status": "completed", "model": "gpt-6-astra", "output": []}
        return usual | {"id": self.named(name), "metadata": {"agent": self.agent_of[name]}} | fields

    @precondition(lambda self: not self.joined and "resp_b" in self.names)
    @rule()
    def join(self):
        for name in ("resp_a", "resp_b"):
            store(self.project, self.response(name, conversation={"id": self.named("conv_1")}))
            self.captured.setdefault(name, {})
        self.joined = True

    @rule(which=WHICH, names=st.lists(st.sampled_from(sorted(GROUPS)), min_size=1, max_size=2), deny=RARELY)
    def vote(self, which, names, deny):
        asked, request = self.pick(which)
        for name in names:
            with suppress(Refused):
                voting.decide(request, by=self.people[name], approve=not deny, reason="Why", revision=request.revision)
                asked.voters.add(name)
                asked.over |= deny

    @rule(which=WHICH, amount=st.sampled_from(AMOUNTS), name=st.sampled_from(["third", "guard"]))
    def edit(self, which, amount, name):
        asked, request = self.pick(which)
        with suppress(Refused):
            voting.edit(request, {"amount": amount}, by=self.people[name], revision=request.revision)
            asked.amount, asked.voters = amount, set()
            asked.editors.add(name)

    @rule(subject=st.sampled_from(FREEZES))
    def freeze(self, subject):
        for frozen in self.project.freezes.all():
            freezes.lift_freeze(frozen, by="operator")
        if subject:
            freezes.freeze(self.project, *subject, "Incident", by="operator")
        self.frozen = subject

    @rule(now=RARELY)
    def expire(self, now):
        if now:
            self.clock.shift(timedelta(hours=2))
            for asked in self.requests.values():
                asked.over = True

    @rule()
    def restart(self):
        connection.close()
        read_policy.cache_clear()
        sweep_requests()

    @rule(which=WHICH)
    def claim(self, which):
        asked, request = self.pick(which)
        try:
            arguments = releasing.claim(request, by="app")
        except Refused as refusal:
            self.seen[refusal.code] += 1
            return
        self.check_release(asked, arguments)
        self.released.append(asked)
        self.seen.update({"released": 1, "edited": bool(asked.editors), "reviewed": bool(asked.voters)})

    def check_release(self, asked, arguments):
        sessions = self.with_joined(asked.sessions)
        assert not asked.over
        same_call = [each for each in self.requests.values() if self.call == CALL_ID or each.sessions & sessions]
        assert not [each for each in same_call if each in self.released]
        assert (json.loads(arguments) if asked.as_text else arguments) == {"amount": asked.amount}

        if self.call == CALL_ID:
            sessions = sessions | {name for name, calls in self.captured.items() if CALL_ID in calls}
        captured = sessions & self.captured.keys()
        agents = set().union(*(each.agents for each in same_call))
        agents = agents | {self.agent_of[name] for name in captured} or {None}
        tools = asked.tools | {self.captured[name].get(self.call) for name in captured} - {None} | {"pay"}
        covered = {("project", ""), ("tool", "pay")} | ({("tool", "admin.*")} if "admin.pay" in tools else set())
        assert self.frozen not in covered | ({("agent", "trainee")} if agents - {"senior"} else set())
        for approvals, group in {asked.demands(tool, agent, asked.amount) for tool in tools for agent in agents}:
            assert sum(group in {None, *GROUPS[name]} for name in asked.voters - asked.editors) >= approvals

    def teardown(self):
        """Each run ends by trying for every release, with one more approval each time, and then with no freeze."""
        for which, asked in enumerate(self.requests.values()):
            self.claim(which)
            for name in GROUPS:
                if self.pick(which)[1].status == "pending" and asked not in self.released:
                    self.vote(which, [name], deny=False)
                    self.claim(which)
        self.freeze(None)
        for which in range(len(self.requests)):
            self.claim(which)


@pytest.mark.django_db(transaction=True)
def test_no_call_is_released_twice_or_with_other_arguments_or_under_a_weaker_rule(project, reviewer_key):
    people, runs, seen = (
        {name: reviewer_key(name, *groups).member for name, groups in GROUPS.items()},
        count(),
        Counter(),
    )
    with time_machine.travel(timezone.now()) as clock:
        # Left to itself, Hypothesis spends a short test on variations of the same two or three openings.
        for opening in range(OPENINGS):
            machine = seed(opening)(
                lambda opening=opening: Approvals(project, people, clock, next(runs), seen, opening)
            )
            run_state_machine_as_test(machine, settings=settings(max_examples=2, stateful_step_count=10))
    assert approvals_fault(project) == ""
    assert set(+seen) >= {"released", "edited", "reviewed", "frozen", "already_claimed", "not_approved"}
