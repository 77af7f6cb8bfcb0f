"""The same rules and skill figures, from the Responses API's own shapes."""

from itertools import permutations

from django.db import transaction

from sessions.domain.times import to_micros
from sessions.projections.findings.models import SkillUse
from tests.sessions.projections.findings.support import HASH, configure, rules_found
from tests.support.captures import T0, at, store

CONTAINER = {"type": "container_reference", "container_id": "cntr_1"}


def request(id, **environment):
    tools = [{"type": "shell", "environment": {"type": "container_auto", **environment}}]
    body = {"model": "gpt-6-astra", "input": "Close the books", "tools": tools}
    return {"type": "watchbill.request", "response_id": id, "request": body}


def response(id, line, start=T0):
    call = {"type": "shell_call", "id": f"sh_{id}", "call_id": f"call_{id}", "status": "completed"}
    output = [call | {"action": {"commands": [line]}, "environment": CONTAINER}]
    times = {"created_at": start, "completed_at": start + 5}
    tools = [{"type": "shell", "environment": CONTAINER}]
    return {"object": "response", "id": id, "status": "completed", "output": output, "tools": tools, **times}


def test_a_request_and_its_response_give_the_same_in_either_order(project):
    configure(project, allowlist=["pypi.org"], zero_data_retention=True, required_skills={"*": ["skill_1"]})
    policy = {"type": "allowlist", "allowed_domains": ["a.test"]}
    asked = request("resp_1", skills=[{"type": "skill_reference", "skill_id": "skill_1"}], network_policy=policy)
    answered = response("resp_1", f"cat /home/oai/skills/tax-{HASH}/SKILL.md > /home/oai/tax.pdf")
    for order in permutations([at(T0 - 1, asked), at(T0 + 5, answered)]):
        with transaction.atomic():
            for record in order:
                store(project, record)
            assert rules_found(project) == ["allowlist_too_wide", "deliverable_outside_handoff", "skill_unpinned"]
            assert {to_micros(each.at) for each in project.findings.all()} == {T0 * 10**6}
            assert SkillUse.objects.values_list("name", "version", "used").get() == ("skill_1", "default", True)
            transaction.set_rollback(True)


def test_each_task_has_the_version_that_its_own_request_mounted(project):
    for number in (1, 2):
        id, start = f"resp_{number}", T0 + 60 * number
        mounted = [{"type": "skill_reference", "skill_id": "skill_1", "version": str(number)}]
        store(project, at(start, request(id, skills=mounted)), at(start + 5, response(id, "ls", start)))
    assert sorted(SkillUse.objects.values_list("task__key", "version")) == [("resp_1", "1"), ("resp_2", "2")]


def test_a_response_alone_shows_use_but_no_mount_and_no_network(project):
    store(project, response("resp_1", f"ls -R /home/oai/skills/tax-{HASH}"))
    assert SkillUse.objects.values_list("name", "mounted", "used").get() == ("tax", False, True)
    assert rules_found(project) == []
