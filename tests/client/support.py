"""Scripts for the simulated agent, and a stand-in for Watchbill that can misbehave."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dashboard.demo.simulator.script import Call, Delegate, Evaluate, Helper, Run, Say, Script

NEW = {"environment": {"type": "openai_hosted"}, "agent": {"model": "gpt-6-sol"}}
REFUND = Script("Refund it", [Call("refund", {"amount": 5}), Say("Refunded\u2028in full.", final=True)])
_NESTED = Delegate([Helper("Birch", "Count them.", [Run("wc -l"), Say("Nine.", final=True)])])
RESEARCH = Script(
    "Look into it",
    [Delegate([Helper("Ash", "List them.", [Run("ls"), _NESTED])]), Evaluate(True, "Good."), Say("Done.", final=True)],
    {"/workspace/outputs/report.md": b"Nine."},
)


def run(client, request=RESEARCH.request):
    """Play one turn of a new session, and return the session's id."""
    first, *_ = client.beta.agents.sessions.create(**NEW, input=request, stream=True)
    return first.session.id


async def run_async(client, request=RESEARCH.request):
    first, *_ = [event async for event in await client.beta.agents.sessions.create(**NEW, input=request, stream=True)]
    return first.session.id


def true_usage(session):
    return {id: usage.total_tokens for id, usage in session.usage.items()}


class Inbox:
    """Keeps the envelopes that it accepts. `answer(body)` can return another (status, headers, reply)."""

    def __init__(self):
        self.bodies, self.attempts, self.answer = [], 0, lambda body: None
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                inbox.attempts += 1
                if not (answer := inbox.answer(body)):
                    inbox.bodies.append(body)
                status, headers, reply = answer or (200, {}, {"refused": []})
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def fail(self, status, **headers):
        self.answer = lambda body: (status, {name.replace("_", "-"): value for name, value in headers.items()}, {})

    def recover(self):
        self.answer = lambda body: None

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def envelopes(self):
        return [json.loads(line) for body in self.bodies for line in body.splitlines()]

    def records(self, kind):
        events = (envelope["event"] for envelope in self.envelopes)
        return [event for event in events if kind in (event.get("type"), event.get("object"))]

    def names(self):
        return [check["name"] for check in self.records("watchbill.check")]

    def usage(self):
        turns = self.records("agent.session.turn")
        return {turn["id"]: turn["usage"]["total_tokens"] for turn in turns if turn["usage"]}
