from itertools import permutations

import pytest
from django.db import transaction

from dashboard.operations.erasure import erase_log_and_tables
from sessions.domain.findings.commands import skill_folders
from sessions.domain.findings.skills import match_folders
from sessions.formats.openai_common import read_skills
from sessions.projections.findings.models import SkillUse
from sessions.projections.locking import rebuild_project
from tests.sessions.projections.findings.support import HASH, sandboxed, skill
from tests.support.captures import T0, at, command, store, turn, usage


def uses():
    return sorted(SkillUse.objects.values_list("task__key", "name", "version", "mounted", "used"))


def task(project, key, version, *, used, status="completed", name="ledger"):
    line = f"cat /home/oai/skills/{name}-{HASH}/SKILL.md" if used else "ls"
    mounted = sandboxed(id=key, skills=[skill(name, version, f"Wording {version}.")])
    ran = turn(f"turn_{key}", T0 + int(version), status=status, session_id=key, usage=usage(1000))
    return store(project, mounted, ran, at(T0, command("cmd_1", line, turn_id=f"turn_{key}"), key))


@pytest.mark.parametrize(
    ("line", "folders"),
    [
        (f"ls -R /home/oai/skills/rescue-{HASH}", {f"rescue-{HASH}"}),
        ("sed -n '1,200p' '/opt/tax/SKILL.md'", {"tax"}),
        ("python /srv/ledger/post.py", {"/srv/ledger"}),
        ("ls /srv/ledger-old /home/oai/skills/ skills/README.md", set()),
        ("cat /home/oai/skills/*/SKILL.md; echo skills", set()),
    ],
)
def test_a_command_touches_only_the_folders_that_it_names(line, folders):
    assert skill_folders(line, "/workspace", ["/srv/ledger"]) == folders


def test_a_lone_skill_known_by_id_owns_the_lone_uploaded_folder():
    mounted = set(read_skills([{"skill_id": "skill_1", "version": "2"}]))
    assert match_folders(mounted, {f"tax-{HASH}", "pdfs"}) == {
        ("skill_1", "2"): (True, True),
        ("pdfs", ""): (False, True),
    }


def test_a_folder_is_not_guessed_among_several_ids():
    mounted = set(read_skills([{"skill_id": "skill_1"}, {"skill_id": "skill_2"}]))
    assert [name for (name, _), (_, used) in match_folders(mounted, {f"tax-{HASH}"}).items() if used] == ["tax"]


def test_a_skill_without_a_number_has_a_version_for_each_description():
    first, second = read_skills([{"type": "inline", "name": "tax", "description": each} for each in "ab"])
    assert first.version != second.version


def test_use_is_the_same_in_any_order(project):
    local = {"name": "ledger", "description": "", "path": "/srv/books"}
    records = [sandboxed(skills=[local, skill("tax")]), turn(), at(T0, command("cmd_1", "/srv/books/post.sh"))]
    for order in permutations(records):
        with transaction.atomic():
            for record in order:
                store(project, record)
            assert [(name, used) for _, name, _, _, used in uses()] == [("ledger", True), ("tax", False)]
            transaction.set_rollback(True)


def test_a_rebuild_keeps_uses_and_an_erasure_drops_its_own(project):
    first, _ = task(project, "a", "1", used=True), task(project, "b", "2", used=False)
    list(rebuild_project(project))
    assert uses() == [("turn_a", "ledger", "1", True, True), ("turn_b", "ledger", "2", True, False)]
    erase_log_and_tables(first, "Asked to.", by="a test")
    assert uses() == [("turn_b", "ledger", "2", True, False)]


def test_two_versions_are_set_side_by_side(project, viewer):
    task(project, "a", "1", used=True, status="failed")
    task(project, "b", "1", used=False)
    used = task(project, "c", "2", used=True).tasks.get()
    page = viewer.get("/p/default/skills/?skill=ledger")
    rows = {heading: rest for heading, *rest in page.context["comparison"]}
    assert rows["Share that used it"] == ["50%", "100%", "+50 points"]
    assert rows["Completed, when used"] == ["0%", "100%", "+100 points"]
    assert page.context["versions"][0].used.total_cost == used.total_cost > 0
    assert all(each in page.text for each in ("Wording 1.", "Wording 2.", used.get_absolute_url()))


def test_a_skills_name_stays_text(project, viewer):
    task(project, "a", "1", used=False, name="<b>x")
    for query in ({}, {"skill": "<b>x"}):
        page = viewer.get("/p/default/skills/", query).text
        assert "&lt;b&gt;x" in page
        assert "<b>x" not in page


def test_another_projects_skills_are_not_shown(other_project, viewer):
    task(other_project, "a", "1", used=True)
    assert "No skills yet" in viewer.get("/p/default/skills/").text
    assert viewer.get("/p/default/skills/?skill=ledger").status_code == 404
