"""The three parties to a gated call: the agent's session, a reviewer, and the application."""

import asyncio
import threading
from concurrent.futures import Future

from openai import OpenAI

from dashboard.demo.simulator.script import Agent, Call, Say, Script
from sessions.domain import exact_json
from tests.support.programs import eventually

REQUEST = "Go on"
REFUND = Call("refund", {"amount": 5})


def in_background(work):
    future = Future()

    def run():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Reviewer:
    def __init__(self, api, sign_in):
        self.api, self._sign_in = api, sign_in
        api.headers["Connection"] = "close"  # Another test restarts the server.

    def requests(self, session_id):
        reply = self.api.get("/approvals", params={"session_id": session_id}).raise_for_status()
        return exact_json.loads(reply.text)["data"]

    def asked(self, session_id, count=1):
        return eventually(lambda: len(requests := self.requests(session_id)) == count and requests)

    def session(self, path):
        return self.api.get(f"/sessions/{path}").raise_for_status().json()

    def approve(self, request):
        vote = {"decision": "approve", "revision": request["revision"]}
        self.api.post(f"/approvals/{request['id']}/decisions", json=vote).raise_for_status()

    def edit(self, request, arguments):
        """Someone else edits it, as an editor cannot approve. Returns the request as it then stands."""
        edit = {"arguments": exact_json.dumps(arguments), "revision": request["revision"]}
        reply = self._sign_in().post(f"/p/default/approvals/{request['id']}/edit/", data=edit)
        assert reply.status_code == 302
        return self.api.get(f"/approvals/{request['id']}").json()

    def deny(self, request, reason="Too much."):
        vote = {"decision": "deny", "reason": reason}
        return self.api.post(f"/approvals/{request['id']}/decisions", json=vote).raise_for_status().json()


class Scene:
    """One simulated session."""

    def __init__(self, simulator, reviewer):
        self.simulator, self._reviewer = simulator, reviewer
        self.session = simulator.create(Agent("Support", "gpt-6-sol", ""), {"tier": "gold"})
        self.id = self.session.id
        self.script(REFUND)

    def script(self, *steps):
        self.simulator.scripts[REQUEST] = Script(REQUEST, [*steps, Say("All done.", final=True)])

    def start(self):
        """Begin the turn with no application listening, and return its first required actions."""
        self.simulator.start_turn(self.session, self.simulator.scripts[REQUEST])
        return self.actions()

    def actions(self):
        return eventually(lambda: self.session.object["required_actions"])

    def send(self, kind, **fields):
        event = {"type": f"agent.session.input.{kind}", **fields}
        self.simulator.call(lambda: self.simulator.service.accept(self.session, event, None))

    def cancel(self):
        self.send("cancel")

    def requests(self):
        return self._reviewer.requests(self.id)

    def asked(self, count=1):
        return self._reviewer.asked(self.id, count)

    def results(self):
        return [event for event in self.simulator.service.inputs if event["type"].endswith(".tool_result")]


class Application:
    """Uses the client through its sync or its async face. `sdk` is an OpenAI, or makes an AsyncOpenAI."""

    def __init__(self, wb, sdk, scene):
        self.wb, self._sdk, self._scene, self.events = wb, sdk, scene, []

    def start(self, **handlers):
        return self.stream(input=REQUEST, tool_handlers=handlers)

    def resume(self, **handlers):
        return self.stream(tool_handlers=handlers)

    def stream(self, *, iterate=True, **options):
        """A future of the turn's final result."""

        def follow():
            with self.wb.stream(self._sdk, self._scene.id, **options) as stream:
                for event in stream if iterate else ():
                    self.events.append(event.type.removeprefix("agent.session."))
                return stream.get_final_result()

        async def follow_async():
            async with self._sdk() as client, self.wb.stream(client, self._scene.id, **options) as stream:
                if iterate:
                    async for event in stream:
                        self.events.append(event.type.removeprefix("agent.session."))
                return await stream.get_final_result()

        return in_background(follow if isinstance(self._sdk, OpenAI) else lambda: asyncio.run(follow_async()))

    def dispatch(self, **handlers):
        async def dispatch_async():
            async with self._sdk() as client:
                return await self.wb.adispatch(client, self._scene.id, tool_handlers=handlers)

        if isinstance(self._sdk, OpenAI):
            return self.wb.dispatch(self._sdk, self._scene.id, tool_handlers=handlers)
        return asyncio.run(dispatch_async())
