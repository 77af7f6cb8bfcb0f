from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

from django.db import connection
from django.utils import timezone

from approvals.core.policy_versions import save_policy
from approvals.models import ApprovalRequest
from sessions.log.reading import read_entries
from tests.support.captures import T0, at

APPROVE, DENY = {"decision": "approve"}, {"decision": "deny", "reason": "Not ours"}
CALL_ID = "call_Vq3mXr8ZkT1bNw6LhJd04sYe"


def policy(project, *rules, top=""):
    """Each rule is YAML in flow style, without its braces."""
    return save_policy(project, top + "\nrules:\n" + "".join(f"- {{{rule}}}\n" for rule in rules), by="a test")


def post(client, approval, step, body="", **headers):
    return client.post(f"/api/v1/approvals/{approval}/{step}", body, content_type="application/json", headers=headers)


def ask_exactly(client, arguments):
    body = f'{{"session_id": "sess_1", "call_id": "call_1", "tool": "pay", "arguments": {arguments}}}'
    return client.post("/api/v1/approvals", body, content_type="application/json")


def status(approval):
    return ApprovalRequest.objects.get(pk=approval).status


def steps(project):
    acts = [
        entry.record.body["type"]
        for entry in read_entries(project.sessions.get().stream)
        if entry.origin.channel == "act"
    ]
    return [act.removeprefix("approval.") for act in acts]


def let_the_deadline_pass():
    ApprovalRequest.objects.exclude(deadline=None).update(deadline=timezone.now() - timedelta(seconds=1))


def together(*calls):
    start = Barrier(len(calls))

    def run(call):
        start.wait()
        try:
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def sdk_trace(workflow="Agent workflow", session_id="sess_1"):
    trace = {"object": "trace", "id": "trace_1", "workflow_name": workflow, "metadata": None}
    return at(T0, trace, session_id)


def sdk_call(agent, *, first, call_id="call_1", ran=False, session_id="sess_1"):
    """The spans in which an agent of the Agents SDK asks to refund 5,000."""

    def span(id, data, **place):
        place |= {"agent_id": f"span_{agent}", "agent": agent, "first_agent": first}
        body = {"object": "trace.span", "id": id, "trace_id": "trace_1", "span_data": data, "watchbill": place}
        return at(T0, body, session_id)

    call = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": "issue_refund"}
    output = [call | {"arguments": '{"amount": 5000}'}]
    spans = [
        span(f"span_{agent}", {"type": "agent", "name": agent}),
        span(f"request_{call_id}", {"type": "response", "model": "gpt-6-astra", "output": output}),
        span(f"run_{call_id}", {"type": "function", "output": "paid"}, call_id=call_id, call_type="function_call"),
    ]
    return spans if ran else spans[:2]
