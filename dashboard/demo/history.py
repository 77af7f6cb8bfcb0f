"""Fill the demo's project with a month of sessions."""

import json
import time
from io import BufferedReader, BytesIO
from random import Random

from dashboard.demo.stories import STORIES
from dashboard.simulator.recording import Recording
from sessions.access.models import Project
from sessions.audit.log import Origin
from sessions.audit.models import Channel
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
            start = now - days_ago * DAY + random.uniform(0, 0.9 * DAY)
            recording = Recording(story.agent, story.metadata, start, random)
            for script in story.scripts:
                recording.play(script)
            recording.read_saved_objects()
            recording.read_traces()
            envelopes += recording.envelopes
    run = Import(project, Origin(Channel.COMMAND, SIMULATOR))
    run.read(BufferedReader(BytesIO("\n".join(map(json.dumps, envelopes)).encode())))
    run.finish()
