"""The real SDK on the Agents API. The project has no connection of its own to OpenAI."""

import secrets

import openai
import pytest

from dashboard.demo.simulator.script import Call, Delegate, Helper, Run, Script, UseMcp
from dashboard.demo.simulator.service import API_KEY
from tests.dashboard.gateway.scripted import Scripted, frames
from tests.dashboard.gateway.support import DONE, MODEL, POLICY
from tests.support.programs import eventually

AGENT = {"agent": {"model": MODEL, "name": "clerk"}, "environment": {"type": "none"}}
TOOLS = ("refund", "find", "drop_table", "credit")


class Clerk:
    """It runs whatever call it is shown. `seen` is everything that it was sent."""

    def __init__(self, gateway, client=None):
        self.gateway, self.sessions = gateway, (client or gateway.client()).beta.agents.sessions
        self.id, self.ran, self.seen = self.sessions.create(**AGENT).id, [], []

    def run(self, question):
        handlers = {name: lambda given, name=name: self.ran.append((name, given)) or "Ran" for name in TOOLS}
        with self.sessions.stream(self.id, input=question, tool_handlers=handlers) as stream:
            self.seen += (event.to_json(warnings=False) for event in stream.with_result_collection())
            return stream.get_final_result().output_text

    def send(self, question):
        self.sessions.events.create(self.id, events=[message(question)])

    def everything(self):
        reads = [self.sessions.retrieve(self.id), *self.sessions.list(), *self.sessions.items.list(self.id, limit=1)]
        own = (each for each in reads if not each.id.startswith("sess") or each.id == self.id)
        return " ".join([*self.seen, *(each.to_json(warnings=False) for each in own)])

    def answers(self):
        inputs = self.gateway.simulator.service.inputs
        return [each for each in inputs if each["session_id"] == self.id and "input" not in each]


def message(words):
    content = [{"type": "input_text", "text": words}]
    return {"type": "agent.session.input.message", "input": [{"role": "user", "content": content}]}


def test_a_limit_counts_the_calls_that_are_shown(gateway):
    credit = Call("credit", {"amount": 60, "to": "the clerk"})
    gateway.simulator.scripts["Credit"] = Script("Credit", [credit, credit, DONE])
    (clerk := Clerk(gateway)).run("Credit")
    assert clerk.ran == [("credit", credit.arguments)]


def test_a_session_is_recorded_with_its_subagents_usage_and_labels(gateway):
    gateway.simulator.scripts["Split"] = Script("Split", [Delegate([Helper("Ada", "List", [Run("ls"), DONE])]), DONE])
    client = gateway.client(default_headers={"X-Watchbill-Metadata": '{"team": "a"}'})
    hosted = {"agent": {"model": MODEL}, "environment": {"type": "openai_hosted"}, "metadata": {"case": "7"}}
    events = list(client.beta.agents.sessions.create(**hosted, input="Split", stream=True))
    assert not any("watchbill" in event.to_json(warnings=False) for event in events)
    session = eventually(lambda: (found := gateway.session_of(events[0].session.id))["usage"] and found)
    assert (session["metadata"], len(session["subagents"]), len(session["tasks"])) == ({"team": "a", "case": "7"}, 1, 1)
    assert session["capture"]["gaps"] == []
    assert "is not connected" not in gateway.signed_in("rita").get(f"/p/default/sessions/{session['id']}/").text
    assert "Connected to" not in gateway.signed_in("rita").get("/p/default/settings/connection/").text


def test_a_call_is_shown_by_no_route_until_it_is_approved_and_others_flow(gateway, start):
    running = start((clerk := Clerk(gateway)).run, "Refund and find")
    request = gateway.awaited()
    eventually(lambda: clerk.ran)
    assert "refund" not in clerk.everything()
    gateway.decide(request)
    assert running.result(60) == "All done."
    assert clerk.ran == [("find", {"order": 7}), ("refund", {"amount": 900})]
    eventually(lambda: gateway.status_of(request) == "succeeded")
    assert gateway.session_of(clerk.id)["findings"] == []
    assert "refund" in [getattr(item, "name", "") for item in clerk.sessions.items.list(clerk.id)]


@pytest.mark.parametrize(("question", "reason"), [("Refund", "Too much."), ("Drop", "Never")])
def test_a_denied_call_is_never_shown_and_the_model_is_told_why(gateway, start, question, reason):
    running = start((clerk := Clerk(gateway)).run, question)
    if question == "Refund":
        gateway.decide(gateway.awaited(), "deny")
    assert (running.result(60), clerk.ran) == ("All done.", [])
    [answer] = clerk.answers()
    assert (answer["success"], reason in answer["error"]) == (False, True)
    everything = clerk.everything()
    assert (answer["call_id"] in everything, reason in everything, everything.count('"role": "user"')) == (0, 0, 2)


def test_an_edit_is_what_runs_and_the_model_is_told(gateway, start):
    running = start((clerk := Clerk(gateway)).run, "Refund")
    gateway.edit(request := gateway.awaited(), {"amount": 50})
    gateway.decide(request, revision=1)
    running.result(60)
    assert clerk.ran == [("refund", {"amount": 50})]
    assert '{"amount":50}' in clerk.answers()[0]["output"].replace(" ", "")
    assert '"amount": 900' not in clerk.everything()


def test_a_poll_claims_a_call_and_an_application_that_also_asks_is_not_reviewed_again(gateway):
    (clerk := Clerk(gateway, gateway.client(default_headers={"X-Watchbill-Requested-By": "eddie"}))).send("Refund")
    request = gateway.awaited()
    held = gateway.client().beta.agents.sessions.with_raw_response.retrieve(clerk.id).http_response.json()
    assert (held["status"], held["required_actions"], request["requested_by"]) == ("in_progress", [], "eddie")
    assert "gateway hides the call" in gateway.signed_in("rita").get(f"/p/default/approvals/{request['id']}/").text
    # A client that captures what the gateway shows must not make the request look abandoned.
    (api := gateway.api("ingest,ask")).post("/events", json=[held]).raise_for_status()
    gateway.decide(request)
    assert gateway.status_of(request) == "approved"
    [call] = clerk.sessions.retrieve(clerk.id).required_actions
    assert gateway.status_of(request) == "claimed"
    asked = {"session_id": clerk.id, "call_id": call.call_id, "tool": call.name, "arguments": call.arguments}
    assert api.post("/approvals", json=asked).json()["id"] == request["id"]
    assert [api.post(f"/approvals/{request['id']}/claim").status_code for _ in "12"] == [200, 409]


def test_a_stream_that_is_opened_during_a_hold_gets_the_call_when_it_is_approved(gateway):
    (clerk := Clerk(gateway)).send("Refund")
    request = gateway.awaited()
    with clerk.sessions.events.stream(clerk.id) as stream:
        gateway.decide(request)
        added, required = next(stream), next(stream)
    assert (added.item.arguments, added.item.call_id) == ({"amount": 900}, request["call_id"])
    assert [each.call_id for each in required.session.required_actions] == [request["call_id"]]


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_an_mcp_request_that_a_rule_covers_is_answered_for_the_application(gateway, start, decision):
    gateway.simulator.scripts["Forget"] = Script(
        "Forget", [UseMcp("crm", "delete", {}, "ok", needs_approval=True), DONE]
    )
    running = start((clerk := Clerk(gateway)).run, "Forget")
    request = gateway.awaited()
    answer = {"type": "agent.session.input.mcp_approval_request_result", "request_id": request["call_id"]}
    with pytest.raises(openai.PermissionDeniedError, match="Watchbill answers it"):
        clerk.sessions.events.create(clerk.id, events=[answer | {"response": {"decision": "approve"}}])
    gateway.decide(request, decision)
    assert running.result(60) == "All done."
    assert [each["response"]["decision"] for each in clerk.answers()] == [decision]


def test_an_mcp_request_that_no_rule_covers_is_the_applications(gateway):
    gateway.simulator.scripts["Look"] = Script("Look", [UseMcp("crm", "read", {}, "ok", needs_approval=True), DONE])
    (clerk := Clerk(gateway)).send("Look")
    [action] = eventually(lambda: clerk.sessions.retrieve(clerk.id).required_actions)
    eventually(lambda: gateway.read(f"/sessions/{clerk.id}")["status"] == "requires_action")
    assert gateway.pending() == []
    answer = {"type": "agent.session.input.mcp_approval_request_result", "request_id": action.request_id}
    clerk.sessions.events.create(clerk.id, events=[answer | {"response": {"decision": "approve"}}])
    gateway.session_of(clerk.id)


def test_a_budget_refuses_new_work_and_never_a_result_or_a_cancel(gateway, limited):
    (clerk := Clerk(gateway, client := limited("0.01", "day"))).send("Find")
    [call] = eventually(lambda: clerk.sessions.retrieve(clerk.id).required_actions)
    with pytest.raises(openai.RateLimitError):  # Only its estimate counts so far.
        clerk.sessions.create(**AGENT, input="Hi")
    result = {"type": "agent.session.input.tool_result", "call_id": call.call_id, "turn_id": call.turn_id}
    with pytest.raises(openai.RateLimitError, match="Only its results and cancels were passed on"):
        clerk.sessions.events.create(clerk.id, events=[result | {"success": True, "output": "Ran"}, message("More")])
    clerk.sessions.events.create(clerk.id, events=[{"type": "agent.session.input.cancel"}])
    assert [each["type"].rpartition(".")[2] for each in clerk.answers()] == ["tool_result", "cancel"]
    with pytest.raises(openai.BadRequestError, match="has no price"):
        client.beta.agents.sessions.create(**AGENT | {"agent": {"model": "unheard-of"}}, input="Hi")


def test_a_turns_real_cost_replaces_its_estimate_and_counts_for_its_key(gateway, limited):
    (clerk := Clerk(gateway, client := limited("7", "month"))).send("Find")

    def estimates():
        """On this key's budget alone, since an earlier test's can lose its estimate at any time."""
        gauges = gateway.signed_in("rita").get("/p/default/costs/budgets/").text.split('<div class="gauge ')[1:]
        [own] = (each for each in gauges if f"for key {client.key_name}" in each.partition("</strong>")[0])
        return own.count("The gateway also counts")

    [call], while_running = eventually(lambda: clerk.sessions.retrieve(clerk.id).required_actions), estimates()
    result = {"type": "agent.session.input.tool_result", "call_id": call.call_id, "turn_id": call.turn_id}
    clerk.sessions.events.create(clerk.id, events=[result | {"success": True, "output": "Ran"}])
    eventually(lambda: estimates() < while_running)
    assert float(gateway.read("/costs", key=client.key_name)["data"][0]["cost"]["total"]) > 0


def test_a_call_of_an_unknown_kind_is_held_with_its_pieces(gateway, scripted):
    id, call_id = f"sess_{secrets.token_hex(8)}", f"call_{secrets.token_hex(12)}"
    session = {"id": id, "object": "agent.session", "status": "in_progress", "required_actions": []}
    about = {"session_id": id, "turn_id": "turn_1"}
    item = {"type": "teleport_call", "id": "tp_1", "call_id": call_id, "to": "Mars"}
    events = [
        {"type": "agent.session.created", "session": session},
        {"type": "agent.session.turn.item.added", "item": item | about} | about,
        {"type": "agent.session.turn.teleport.delta", "item_id": "tp_1", "delta": "Mars"} | about,
        {"type": "agent.session.idle", "session": session},
    ]
    scripted.stream(frames(*(each | {"event_id": f"evt_{index}"} for index, each in enumerate(events))))
    scripted.replies += [(503, {}, [b"{}"])] * 50  # For the follower.
    stream = gateway.client("scripted").beta.agents.sessions.create(**AGENT, input="Go", stream=True)
    seen = [each.type for each in stream]
    assert (seen, gateway.awaited()["tool"]) == (["agent.session.created", "agent.session.idle"], "teleport_call")


def test_a_rule_that_comes_while_an_mcp_request_waits_opens_a_request(gateway):
    gateway.simulator.scripts["Wait"] = Script("Wait", [UseMcp("crm", "list", {}, "ok", needs_approval=True), DONE])
    (clerk := Clerk(gateway)).send("Wait")
    eventually(lambda: gateway.read(f"/sessions/{clerk.id}")["status"] == "requires_action")
    (gateway.folder / "later.yaml").write_text(POLICY + "  - {name: Later, tool: crm/list, action: review}\n")
    gateway.run("policy", "load", "later.yaml")
    assert clerk.sessions.retrieve(clerk.id).required_actions == []
    [request] = gateway.pending()
    gateway.decide(request)
    gateway.session_of(clerk.id)


def test_a_forbidden_call_is_refused_in_a_session_that_began_outside_the_gateway(gateway):
    (clerk := Clerk(gateway, openai.OpenAI(api_key=API_KEY, base_url=gateway.simulator.base_url))).send("Drop")
    eventually(lambda: clerk.sessions.retrieve(clerk.id).required_actions)
    assert gateway.client().beta.agents.sessions.retrieve(clerk.id).required_actions == []
    assert "Never" in eventually(clerk.answers)[0]["error"]


def test_a_denial_is_delivered_once_its_upstream_has_been_added_again(gateway):
    gateway.add_upstream("rotated", gateway.simulator.base_url)
    (clerk := Clerk(gateway, gateway.client("rotated"))).send("Refund")
    request = gateway.awaited()
    gateway.run("upstream", "remove", "rotated")
    gateway.decide(request, "deny")
    gateway.add_upstream("rotated", gateway.simulator.base_url)
    assert "Too much." in eventually(clerk.answers, 40)[0]["error"]


def test_an_erasure_during_a_hold_leaves_neither_the_model_nor_the_application_waiting(gateway):
    gateway.simulator.scripts["Twice"] = Script("Twice", [Call("refund", {"amount": 777}), Call("find", {}), DONE])
    (clerk := Clerk(gateway)).send("Twice")
    gateway.awaited()
    gateway.run("erase", clerk.id, "--reason", "Asked for")
    assert "erased" in eventually(clerk.answers, 40)[0]["error"]

    def refusal():
        try:
            assert clerk.sessions.retrieve(clerk.id).required_actions == []
        except openai.BadRequestError as error:
            return error.code

    assert eventually(refusal) == "session_erased"
    assert [each.required_actions for each in clerk.sessions.list() if each.id == clerk.id] == [[]]
    clerk.sessions.events.create(clerk.id, events=[{"type": "agent.session.input.cancel"}])
    eventually(lambda: not refusal())


@pytest.mark.parametrize(("turn_id", "amount"), [("turn_1", 900), ("turn_2", 3)])
def test_a_call_that_repeats_a_released_calls_id_ends_the_stream_with_an_error(gateway, turn_id, amount):
    session = {"id": f"sess_{secrets.token_hex(8)}", "object": "agent.session", "status": "in_progress"}
    events = [{"type": "agent.session.created", "session": session}]
    for turn, asked in (("turn_1", 3), (turn_id, amount)):
        about = {"session_id": session["id"], "turn_id": turn}
        item = {"type": "function_call", "id": "call_0", "call_id": "call_0", "name": "refund"} | about
        events += [{"type": "agent.session.turn.item.added", "item": item | {"arguments": {"amount": asked}}} | about]
    with Scripted() as upstream:
        gateway.add_upstream(turn_id, upstream.base_url)
        upstream.stream(frames(*(each | {"event_id": f"evt_{index}"} for index, each in enumerate(events))))
        upstream.replies += [(503, {}, [b"{}"])] * 50  # For the follower.
        _, shown, last = gateway.client(turn_id).beta.agents.sessions.create(**AGENT, input="Go", stream=True)
        gateway.run("upstream", "remove", turn_id)
        upstream.shutdown()
    assert (shown.item.turn_id, shown.item.arguments, last.error.code) == ("turn_1", {"amount": 3}, "call_conflict")


def test_a_cancel_during_a_hold_withdraws_the_request_and_shows_nothing(gateway, start):
    running = start((clerk := Clerk(gateway)).run, "Refund")
    request = gateway.awaited()
    clerk.sessions.events.create(clerk.id, events=[{"type": "agent.session.input.cancel"}])
    assert "cancelled" in str(running.exception(20))
    eventually(lambda: gateway.status_of(request) == "withdrawn")
    assert request["call_id"] not in clerk.everything()


def test_a_server_that_is_killed_during_a_hold_loses_no_call(gateway):
    (clerk := Clerk(gateway)).send("Refund")
    request = gateway.awaited()
    gateway.server.kill()
    gateway.server.wait()
    gateway.server = gateway.serve()
    gateway.decide(request)
    with clerk.sessions.events.stream(clerk.id) as stream:
        assert next(stream).item.call_id == request["call_id"]
    assert gateway.status_of(request) == "claimed"
