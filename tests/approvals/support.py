from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

from django.db import connection
from django.utils import timezone

from approvals.models import ApprovalRequest
from approvals.policy.versions import save_policy
from sessions.audit.log import read_entries

APPROVE, DENY = {"decision": "approve"}, {"decision": "deny", "reason": "Not ours"}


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
