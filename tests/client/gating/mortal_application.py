"""An application for tests to kill. Arguments: the session, a file that lists its runs, and where it should hang."""

import sys
import threading
from pathlib import Path

import openai

from watchbill_client import Watchbill, approval_id

session_id, ledger, hang_at = sys.argv[1:]
wb = Watchbill(spool_dir=Path(ledger).with_name("spool"))


def reach(point):
    if point == hang_at:
        print(point, flush=True)
        threading.Event().wait()


@wb.gated
def refund(arguments):
    with Path(ledger).open("a") as runs:
        print(approval_id(), file=runs)
    reach("running")
    return "Refunded by the first process."


def before_request(request):
    if b"tool_result" in request.content:
        reach("answering")


client = openai.OpenAI(http_client=openai.DefaultHttpxClient(event_hooks={"request": [before_request]}))
with wb.stream(client, session_id, input="Go on", tool_handlers={"refund": refund}) as stream:
    stream.until_done()
