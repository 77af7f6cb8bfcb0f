import re

import pytest
from django.core.management import call_command

from approvals.core.policy_versions import current_version
from sessions.log.reading import read_entries
from tests.approvals.support import policy
from tests.support.captures import command, session, store, turn

EDITOR = "/p/default/approvals/policy/edit/"
SOURCE = "rules:\n- name: Löschen\n  tool: shell\n  when: args.command.startsWith('rm')\n  action: review\n"


@pytest.fixture
def admin(member, signed_in):
    return signed_in(member("admin"))


def preview(admin, source, replacing=0):
    form = {"source": source.replace("\n", "\r\n"), "replacing": replacing}
    page = admin.post(EDITOR, form).text
    return page, form | {"save": re.search('name="save" value="(.*?)"', page)[1]}


def test_a_preview_starts_with_the_rules_that_change_something(project, admin):
    store(project, session(), turn(), command("a", "ls"))
    source = "rules: [{name: Idle, tool: x, action: deny}, {name: Busy, tool: shell, action: deny}]"
    page, _ = preview(admin, source)
    assert re.findall("<strong>(Idle|Busy|No rule)</strong>", page) == ["Busy", "Idle", "No rule"]


def test_a_policy_is_previewed_on_recorded_calls_and_then_saved_and_logged(project, admin):
    store(project, session(), turn(), command("a", "rm old"), command("b", "ls"))
    page, form = preview(admin, SOURCE)
    assert all(words in page for words in ("1 call, <strong>1 treated differently", "rm old", "Partly enforced"))
    assert current_version(project) is None
    assert admin.post(EDITOR, form).status_code == 302
    *_, logged = read_entries(project.streams.get(name="administration"))
    assert (logged.record.body["source"], logged.origin.actor) == (SOURCE, "user:admin")


def test_text_that_changed_after_its_preview_is_not_saved(project, admin):
    _, form = preview(admin, SOURCE)
    assert "Not saved" in admin.post(EDITOR, form | {"source": "rules: []"}).text
    assert current_version(project) is None


def test_saving_over_a_version_that_one_has_not_read_is_refused(project, admin):
    _, form = preview(admin, SOURCE)
    policy(project, "tool: pay, action: deny")
    assert "Version 1 was saved while you were editing" in admin.post(EDITOR, form).text


def test_a_quorum_larger_than_its_reviewers_draws_a_warning(admin, reviewer_key):
    reviewer_key("one", "finance")
    reviewer_key("other")
    page, _ = preview(admin, "rules:\n- {tool: pay, action: review, approvals: 2, reviewers: [finance, audit]}")
    assert "needs 2 approvals, but has 1 reviewer." in page
    assert "no reviewer group named audit" in page


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_loads_a_file_however_it_was_saved_and_checks_history(project, tmp_path, encoding):
    store(project, session(), turn(), command("a", "rm old"))
    (file := tmp_path / "policy.yaml").write_text(SOURCE, encoding, newline="\r\n")
    for _ in range(2):
        call_command("policy", "load", str(file))
    assert list(project.policies.values_list("source", flat=True)) == [SOURCE]
    assert project.findings.get().severity == "warning"


def test_the_command_prints_a_policy_that_loads_again_in_any_locale(install):
    (install.folder / "policy.yaml").write_text(source := "rules: [{name: Zoë, tool: pay, action: deny}]\n", "utf-8")
    install.env |= {"PYTHONIOENCODING": "ascii"}
    install.run("policy", "load", "policy.yaml")
    assert install.run("policy", "show").stdout == source
