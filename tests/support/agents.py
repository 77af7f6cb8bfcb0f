"""Scripts for simulated agents, and a way to compare what was captured of them."""

import time
from random import Random

from dashboard.demo.simulator.recording import Recording
from dashboard.demo.simulator.script import Agent, Call, Delegate, Evaluate, Helper, Run, Say, Script, Search, Think

AGENT = Agent("researcher", "gpt-6-astra", "Research it.", "medium")
HELLO = Script("Say hello", [Say("Hello there.", final=True)])
WAITS_FOR_A_RESULT = Script("Refund it", [Say("Looking."), Call("refund", {"amount": 5}), Say("Refunded.", final=True)])
_CHECKER = Helper("Checker", "Check it.", [Run("check sources", "1 of 9 is wrong\n", exit_code=1)], model="gpt-6-luna")
RESEARCH = Script(
    "Research kettles",
    [
        Say("I will split this between two subagents, and then put their notes together."),
        Run("mkdir notes"),
        Delegate(
            [
                Helper("Market", "Size it.", [Search("kettles"), Delegate([_CHECKER])]),
                Helper("Prices", "Price it.", [Run("cat prices", "12\n")]),
            ]
        ),
        Think("Both are back."),
        Search("kettle risks"),
        Run("build brief", "one\ntwo\nthree\n", seconds=6),
        Say("The brief is ready, and compares three suppliers of kettles.", final=True),
        Evaluate(passed=True, feedback="Good."),
    ],
    artifacts={"/workspace/outputs/brief.html": b"<script>alert(1)</script>"},
)


def past_session(simulator, script=HELLO, days_ago=3):
    """A session that ended before anyone was following."""
    recording = Recording(AGENT, {}, time.time() - days_ago * 86_400, Random())
    recording.play(script)
    simulator.call(lambda: simulator.service.adopt(recording.session))
    return recording.session


def tree_and_cost(session, items):
    """From the API's JSON: all but how and when it was captured."""
    kept = ("verdict", "status", "item_count", "usage", "cost", "tasks", "turns", "subagents")
    steps = [
        item | {"watchbill": {name: item["watchbill"][name] for name in ("task_id", "subagent_id", "outcome")}}
        for item in items
    ]
    return {name: session[name] for name in kept} | {"items": steps}
