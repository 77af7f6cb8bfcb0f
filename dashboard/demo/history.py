"""Fill the demo's project with a month of sessions and a few requests that are still waiting."""

import json
import time
from io import BufferedReader, BytesIO
from random import Random

from approvals import lifecycle
from dashboard.demo.stories import GATED_TOOLS, STORIES, Story, migration, refund
from dashboard.simulator.recording import Recording, answer_as_scripted
from dashboard.simulator.script import Call
from sessions.access.models import Project
from sessions.audit.log import Origin
from sessions.audit.models import Channel
from sessions.formats.exact_json import Json
from sessions.importing import Import

DAY = 86_400
DAYS = 30
SIMULATOR = "the simulator"


def add_history(project: Project) -> None:
    random, now, envelopes = Random(1), time.time(), []
    for days_ago in range(DAYS, 0, -1):
        weekend = time.gmtime(now - days_ago * DAY).tm_wday >= 5
        for _ in range(random.randint(1, 3) if weekend else random.randint(4, 8)):
            story = random.choice(STORIES)(random)
            recording = Recording(
                story.agent, story.metadata, now - days_ago * DAY + random.uniform(0, 0.9 * DAY), random
            )
            for script in story.scripts:
                recording.play(script)
            recording.read_saved_objects()
            envelopes += recording.envelopes
    _store(project, envelopes)


def add_waiting_requests(project: Project) -> None:
    random = Random()
    for story in (refund(random), migration(random), refund(random)):
        _play_until_gated(project, story, random)


def _play_until_gated(project: Project, story: Story, random: Random) -> None:
    recording = Recording(story.agent, story.metadata, time.time() - 500, random)

    def answer(call_id: str, call: Call) -> Json | None:
        if call.name not in GATED_TOOLS:
            return answer_as_scripted(call_id, call)
        lifecycle.ask(project, recording.session.id, call_id, call.name, call.arguments, by=SIMULATOR)
        return None

    recording.play(story.scripts[0], answer)
    recording.read_saved_objects()
    _store(project, recording.envelopes)


def _store(project: Project, envelopes: list[Json]) -> None:
    run = Import(project, Origin(Channel.COMMAND, SIMULATOR))
    run.read(BufferedReader(BytesIO("\n".join(map(json.dumps, envelopes)).encode())))
    run.finish()
