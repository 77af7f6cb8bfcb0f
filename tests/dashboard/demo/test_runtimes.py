import json
import time
from io import BufferedReader, BytesIO

from dashboard.demo.other_runtimes import envelopes_over
from sessions.domain.records import Channel, Origin
from sessions.ingest.importing import Import


def test_the_demo_has_finished_and_priced_work_from_the_other_runtimes(project):
    lines = "\n".join(map(json.dumps, envelopes_over(6, time.time())))
    run = Import(project, Origin(Channel.COMMAND, "test"))
    run.read(BufferedReader(BytesIO(lines.encode())))
    run.finish()
    sessions = project.sessions.all()
    assert {(each.runtime, each.agent) for each in sessions} == {
        ("responses", "analyst"),
        ("responses", "maintainer"),
        ("responses", "copy-editor"),
        ("responses", "designer"),
        ("responses", "review-labeller"),
        ("agents_sdk", "front-desk"),
        ("agents_sdk", "parcel-desk"),
    }
    assert len(sessions) == 16
    assert all(
        each.verdict.startswith("completed") and each.cost_complete and not each.merge_fault for each in sessions
    )
