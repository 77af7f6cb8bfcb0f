"""Print what the API says of a store, as JSON, with the clock held still. It runs under any release.

usage: python replies.py KEY TIME
"""

import json
import os
import sys
from datetime import datetime

import django
import time_machine

GROUPS = ("day", "task", "session", "model", "agent", "verdict", "tool")


def replies(key, at):
    from django.test import Client

    client, found = Client(headers={"Authorization": f"Bearer {key}"}, SERVER_NAME="localhost"), {}

    def get(path):
        reply = client.get(f"/api/v1/{path}")
        assert reply.status_code == 200, (path, reply.content)
        found[path] = json.loads(reply.content, parse_float=str)
        assert not found[path].get("next")
        return found[path]

    with time_machine.travel(at, tick=False):
        for session in get("sessions?limit=100")["data"]:
            get(f"sessions/{session['id']}")
            get(f"sessions/{session['id']}/items?limit=100")
        for query in ("q=refund", "q=order+1042", "verdict=failed", "agent=researcher"):
            get(f"sessions?limit=100&{query}")
        for group in GROUPS:
            get(f"costs?group={group}&from={at.year}-01-01&to={at.date()}&tz=UTC")
        get("approvals?limit=100")
    return found


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    django.setup()
    print(json.dumps(replies(sys.argv[1], datetime.fromisoformat(sys.argv[2]))))
