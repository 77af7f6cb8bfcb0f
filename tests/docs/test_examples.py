"""The manual's Python, JSON and YAML, each run as it is written. An example that no test takes fails the last one."""

import ast
import asyncio
import json
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import agents
import openai
import pytest
from django.http import HttpResponse

import watchbill_client
from approvals.core.policy_versions import save_policy
from approvals.providers.webhooks import send_due_webhooks, set_webhook
from approvals.slack.eligibility import is_for_slack
from dashboard.as_code.applying import apply_configuration, export_configuration
from dashboard.demo.simulator.script import Call, Emit, Run, Say, Script
from sessions.domain.failures.occurrences import failure_of
from sessions.domain.findings import rules
from sessions.domain.times import to_micros
from sessions.formats import registry
from sessions.infrastructure.compression import decompress
from sessions.log.models import Segment
from sessions.log.reading import read_entries
from tests.approvals.support import APPROVE, post
from tests.client.gating.support import in_background
from tests.docs.manual import EXAMPLES
from tests.sessions.projections.findings.support import sandboxed
from tests.support.agents import AGENT
from tests.support.captures import lines, session, store, store_bytes, turn
from tests.support.install import Install
from tests.support.programs import eventually
from tests.support.receiver import receiver
from tests.support.responses import response
from watchbill_client._watchbill import _shared

pytestmark = pytest.mark.any_database

NOT_RUN = {  # Words in an example, and why it cannot be run.
    "runs-on: ubuntu-latest": "It needs GitHub. tests/dashboard/as_code/test_command.py runs its commands.",
    "pending → approved": "It is a diagram.",
    "or follower ──►": "It is a diagram.",
    "BASE64 ROOT": "It is a template. test_log_format.py reads a real checkpoint by it.",
}
REFUND = Script(
    "Refund order 1042",
    [Call("issue_refund", {"order": 1042, "amount": 5}, if_refused="No."), Say("Refunded.", final=True)],
)
taken = set()


def found(words):
    return [example for example in EXAMPLES if words in example.code]


def runs(words, *, at_the_end=False):
    """Give the test each example that holds these words."""
    examples = [each for each in found(words) if each.code.endswith(words) or not at_the_end]
    assert examples, f"No example has {words}"
    taken.update(examples)
    return pytest.mark.parametrize("example", examples, ids=str)


class Program:
    """The names that examples take for granted, and those that they define."""

    def __init__(self, **names):
        self.names = names

    def run(self, example, **more):
        self.names |= more
        code = compile(example.code, str(example), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if awaitable := eval(code, self.names):
            asyncio.run(awaitable)
        return SimpleNamespace(**self.names)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    install = Install(tmp_path_factory.mktemp("manual"))
    try:
        install.add_user("rita", "reviewer")
        install.key, install.reviewer = install.add_key("ingest,read,ask"), install.api("review,read", "--user", "rita")
        install.serve()
        yield install
    finally:
        install.stop()


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def program(environment, simulator, monkeypatch, refunds):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    agents.set_trace_processors([])  # The SDK's own would export to OpenAI.
    simulator.scripts[REFUND.request] = REFUND

    def refund(order, amount, idempotency_key):
        refunds.append((order, amount, idempotency_key))
        return SimpleNamespace(id="re_1")

    wb, session_id = watchbill_client.Watchbill(settle_time=0), simulator.create(AGENT).id
    program = Program(wb=wb, client=wb.capture(openai.OpenAI()), OpenAI=openai.OpenAI, session_id=session_id)
    program.names["payments"] = SimpleNamespace(refund=refund)
    program.names["issue_refund"] = wb.gated(lambda given: vars(refund(**given, idempotency_key="")), name="refund")
    program.names["handlers"] = {"issue_refund": program.names["issue_refund"]}
    yield program
    agents.set_trace_processors([])
    for each in (wb, program.names["wb"]):
        each.close(0)


@pytest.fixture
def shown(server, program):
    return lambda path: program.names["wb"].flush() and server.reviewer.get(path).raise_for_status().json()


@pytest.fixture
def approved(server):
    """The requests that a reviewer, who approves everything, has seen."""
    requests, ended = [], threading.Event()

    def review():
        while not ended.wait(0.05):
            for request in server.reviewer.get("/approvals?status=pending").json()["data"]:
                requests.append(request)
                server.reviewer.post(f"/approvals/{request['id']}/decisions", json=APPROVE)

    reviewing = in_background(review)
    yield requests
    ended.set()
    reviewing.result()


@runs("client = capture(OpenAI())")
def test_one_line_captures(example, program, shown):
    try:
        made = program.run(example).client.responses.create(model="gpt-6-sol", input="Hello")
    finally:
        _shared().close()
        _shared.cache_clear()
    assert shown(f"/sessions/{made.id}")["cost"]["complete"]


@runs("import Watchbill\n\nwb = Watchbill()\nclient = wb.capture(OpenAI())\n", at_the_end=True)
def test_a_client_of_ones_own_captures(example, program, shown):
    made = program.run(example).client.responses.create(model="gpt-6-sol", input="Hello")
    assert shown(f"/sessions/{made.id}")["cost"]["complete"]


@runs("wb.check(")
def test_a_check_fails_the_task_and_a_charge_adds_to_it(example, program, shown):
    made = program.names["client"].responses.create(model="gpt-6-sol", input="Hello")
    assert shown(f"/sessions/{made.id}")["verdict"] != "failed"
    program.run(example, session_id=made.id)
    after = shown(f"/sessions/{made.id}")
    assert (after["verdict"], after["cost"]["tools"]) == ("failed", "0.25")


@runs('wb.session("ticket-7")')
def test_a_session_is_named(example, program, shown):
    program.run(example)
    assert shown("/sessions/ticket-7")["agent"] == "support"


def sdk_options(group):
    provider = agents.OpenAIProvider(openai_client=openai.AsyncOpenAI())
    return agents.RunConfig(model_provider=provider, model="gpt-6-sol", group_id=group)


@runs("add_trace_processor")
def test_a_traced_run_is_a_session(example, program, shown):
    program.run(example)
    asyncio.run(agents.Runner.run(agents.Agent("Greeter"), "Hello", run_config=sdk_options("traced")))
    assert shown("/sessions/traced")["agent"] == "Greeter"


@runs("@wb.gated")
def test_a_gated_function_runs_once_approved(example, program, approved, refunds, capsys):
    program.run(example, find_order=print)
    assert (refunds, capsys.readouterr().out) == ([(1042, 5, approved[0]["id"])], "Refunded.\n")


def waiting_for_a_refund(program, simulator):
    simulated = simulator.service.sessions[program.names["session_id"]]
    simulator.start_turn(simulated, REFUND)
    eventually(lambda: simulated.object["required_actions"])
    return simulated


@runs("session_id, tool_handlers=handlers) as stream")
def test_a_waiting_turn_is_resumed(example, program, simulator, approved, refunds):
    waiting_for_a_refund(program, simulator)
    assert (program.run(example).result.output_text, len(refunds), len(approved)) == ("Refunded.", 1, 1)


@pytest.fixture
def webhook(project, ask, api, member):
    """webhook(session_id) is the secret, and a request that Watchbill signed with it."""

    def sent(session_id):
        with receiver() as listener:
            secret = set_webhook(project, f"http://{listener.address}/", by="a test")
            post(api("review", owner=member("reviewer")), ask(session_id=session_id).json()["id"], "decisions", APPROVE)
            send_due_webhooks()
        [(headers, body)] = listener.raw
        return secret, SimpleNamespace(headers=headers, body=body)

    return sent


@runs("def on_webhook")
def test_a_webhook_has_the_call_dispatched(example, program, simulator, approved, refunds, webhook):
    secret, request = webhook(waiting_for_a_refund(program, simulator).id)
    on_webhook = program.run(example, secret=secret, HttpResponse=HttpResponse).on_webhook
    assert on_webhook(SimpleNamespace(headers=request.headers, body=b"{}")).status_code == 400
    eventually(lambda: on_webhook(request).status_code == 204 and refunds)
    assert (len(refunds), len(approved)) == (1, 1)


@runs("issue_refund.call(")
def test_a_gated_function_is_called_by_hand(example, program, approved):
    outcome = program.run(example, arguments={"order": 1042, "amount": 5}, call_id="call_1").outcome
    assert (outcome.success, json.loads(outcome.output), len(approved)) == (True, {"id": "re_1"}, 1)


@runs("subprocess.run(")
def test_a_local_shell_runs_once_approved(example, program, simulator, approved):
    simulator.scripts["Free some disk space"] = Script("", [Run("echo freed"), Say("Freed.", final=True)])
    ended = program.run(example, tools=[{"type": "shell", "environment": {"type": "local"}}])
    assert (ended.response.output_text, approved[0]["arguments"]["command"]) == ("Freed.", "echo freed")
    assert simulator.responses.requests[-1]["input"][0]["output"][0]["stdout"] == "freed\n"


@runs('async_calls="defer"')
def test_an_async_call_is_answered_later(example, program, simulator, approved, refunds):
    call = {"type": "function_call", "name": "issue_refund", "arguments": '{"order": 1042, "amount": 5}', "async": True}
    simulator.scripts["Refund it"] = Script("", [Emit([call])])
    response = program.names["client"].responses.create(model="gpt-6-sol", input="Refund it")
    ended = program.run(example, response=response)
    assert (ended.now, len(ended.later), len(refunds), len(approved)) == ([], 1, 1, 1)


@runs("wb.resume")
def test_an_interrupted_run_is_resumed(example, program, approved, refunds):
    @agents.function_tool(needs_approval=True)
    def issue_refund(order: int, amount: int) -> None:
        refunds.append(order)

    agent = agents.Agent("Clerk", tools=[issue_refund])
    ended = program.run(example, Runner=agents.Runner, agent=agent, config=sdk_options("resumed"))
    result = ended.resumed.result if "streamed" in example.code else ended.result
    assert (result.final_output, refunds, len(approved)) == ("Refunded.", [1042], 1)


@runs("@rule(")
def test_a_new_rule_gives_findings(example, project):
    before = dict(rules.RULES)
    try:
        Program(**vars(rules)).run(example)
        store(project, sandboxed("restricted", [f"host{number}.test" for number in range(21)]))
        assert project.findings.get(rule="many_hosts").evidence == "It has 21 hosts."
    finally:
        for name in rules.RULES.keys() - before:
            del rules.RULES[name]


@runs('name="chat_log"')
def test_a_new_format_takes_one_module_and_one_line(example, project, viewer, api, monkeypatch):
    exec(example.code, module := {})
    monkeypatch.setattr(registry, "_IN_ORDER", (*registry._IN_ORDER, module["FORMAT"]))
    monkeypatch.setitem(registry.FORMATS, "chat_log", module["FORMAT"])
    chat = {"chat_id": "c1", "customer": "ada", "bot": "helper", "time": 1_793_700_000, "model": "gpt-6-astra"}
    chat |= {"user_said": "Where is my kettle?", "bot_said": "On its way.", "tokens_in": 1000, "tokens_out": 0}
    stored = store(project, chat, chat)
    assert (stored.key, stored.runtime, stored.title) == ("ada", "chat_log", "Where is my kettle?")
    assert (stored.verdict, str(stored.total_cost.normalize()), stored.cost_complete) == ("completed", "0.01", True)
    assert "On its way." in viewer.get("/p/default/sessions/ada/?step=c1/1").text
    assert [each["id"] for each in api("read").get("/api/v1/sessions?q=kettle").json()["data"]] == ["ada"]


@runs("name: Large refunds")
def test_the_policy_asks_two_people_and_denies(example, project, ask):
    save_policy(project, example.code, by="a test")
    assert ask(arguments={"amount": 101}).json()["approvals_needed"] == 2
    assert ask("call_2", tool="drop_table").json()["status"] == "denied"


@runs("Refunds that finance decides in Slack")
def test_the_policy_opts_in_to_slack(example, project, ask):
    save_policy(project, example.code, by="a test")
    assert is_for_slack(project.approval_requests.get(pk=ask().json()["id"]))


@runs("requester: known\n    show: [amount, customer]")
def test_a_rule_demands_a_known_requester_and_shows_arguments(example, project, member, ask):
    save_policy(project, example.code, by="a test")
    member("viewer", name="ann")
    replies = [ask(name, arguments={"amount": 120, "customer": "c1"}, requested_by=name) for name in ("ann", "U9")]
    assert [each.json()["status"] for each in replies] == ["pending", "denied"]
    assert project.approval_requests.get(call_id="ann").shown == "amount 120 · customer c1"


@runs("times: 6, action: review")
def test_the_sixth_small_refund_is_held(example, project, ask):
    save_policy(project, example.code, by="a test")
    made = [ask(f"call_{n}", arguments={"amount": 99, "customer": "c1"}).json()["status"] for n in range(6)]
    assert made == ["approved"] * 5 + ["pending"]


@runs("name: Workflow files")
def test_the_policy_holds_codexs_calls(example, project, ask):
    save_policy(project, example.code, by="a test")
    assert ask(tool="shell", arguments={"command": "git push"}).json()["rule"] == "Pushes"
    assert ask("call_2", tool="apply_patch", arguments={"paths": ["/a/.github/b"]}).json()["rule"] == "Workflow files"
    assert ask("call_3", tool="my_crm/delete_one", flattened_name=True).json()["status"] == "denied"


@runs("GET /v2/parcels/")
def test_these_messages_are_one_group(example):
    assert len({failure_of("carrier", line, datetime.now(UTC)).group for line in example.code.splitlines()}) == 1


@runs('"session_id": "sess_1", "event"')
def test_an_envelope_gives_the_session_and_the_time(example, project):
    store_bytes(project, example.code.encode())
    [entry] = read_entries(project.sessions.get(key="sess_1").stream)
    assert entry.record.at == to_micros(datetime.fromisoformat(json.loads(example.code)["at"]))


@runs('"watchbill.request"')
def test_a_request_gives_its_task_a_title(example, project):
    assert store(project, response("1"), json.loads(example.code)).tasks.get().title == "Build it"


@runs('{"at":1793700000120000')
def test_a_segment_holds_this_line(example, project):
    line = json.loads(example.code)
    stored = store(project, {"at": line["at"] // 1000, "session_id": "sess_1", "event": line["body"]})
    assert decompress(Segment.objects.get(stream=stored.stream).body).decode() == example.code


@runs('"stored": 9')
def test_the_reply_to_an_upload(example, api):
    records = [session(), *(turn(f"turn_{number}") for number in range(8))]
    capture = lines(*records[:3]) + b'{"type": "cut\n' + lines(*records[3:], session())
    reply = api("ingest").post("/api/v1/events", capture, content_type="application/jsonl")
    assert reply.json() == json.loads(example.code)


@runs('"approval.decided"')
def test_the_webhook_has_these_fields(example, webhook):
    written, sent = json.loads(example.code), json.loads(webhook("sess_1")[1].body)
    assert (written.keys(), written["type"], written["data"].keys()) == (sent.keys(), sent["type"], sent["data"].keys())


@runs("url_env: FINANCE_WEBHOOK")
def test_the_configuration_file_applies_and_its_difference_reads_as_shown(example, project, member):
    for name in ("ann", "bob"):
        member("reviewer", name=name)
    secrets = {"FINANCE_WEBHOOK": "json://127.0.0.1:9/"}
    applied = apply_configuration(project, example.code, secrets, by="a test")
    assert (applied.status, export_configuration(project)) == ("applied", example.code)
    raised = apply_configuration(project, example.code.replace("limit: 50", "limit: 80"), secrets, by="a test")
    assert raised.difference == found("@@ budgets @@")[0].code


taken.update(found("@@ budgets @@"))


def test_every_example_is_run_or_has_a_reason():
    assert all(map(found, NOT_RUN))
    excused = {example for words in NOT_RUN for example in found(words)}
    run_by_node = [each.code for each in EXAMPLES if (each.page, each.language) == ("docs/guides/javascript.md", "js")]
    excused |= {each for each in EXAMPLES if any(code.startswith(each.code) for code in run_by_node)}
    assert [str(each) for each in EXAMPLES if each.language != "sh" and each not in taken | excused] == []
