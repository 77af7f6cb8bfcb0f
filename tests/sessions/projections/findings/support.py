"""Sessions with a network and skills, and ways to look at their findings."""

from sessions.domain.findings.settings import Settings
from sessions.ingest.rechecking import change_finding_settings, check_due_sessions
from tests.support.captures import hosted, session

HASH = "ab6238cd308ce72a5ae69fd3ba1e3aeb"


def skill(name="ledger", version="1", description="Posts entries. Do not use for refunds."):
    named = {"name": name, "version": version, "description": description}
    return {"type": "skill_reference", "skill_id": f"skill_{name}", **named}


def sandboxed(access="disabled", allowed=(), skills=(), tools=(), blocked=(), **fields):
    network = {"access": access, "allowed_domains": list(allowed), "blocked_domains": list(blocked)}
    record = session(environment=hosted() | {"network": network, "skills": list(skills)}, **fields)
    record["agent"]["tools"] = list(tools)
    return record


def artifact(path="/workspace/outputs/report.pdf"):
    return {"id": "art_1", "object": "agent.session.artifact", "session_id": "sess_1", "path": path}


def configure(project, **settings):
    change_finding_settings(project, Settings(**settings), by="a test")
    check_due_sessions()


def rules_found(project):
    return sorted(project.findings.values_list("rule", flat=True))
