"""Forms under a reload, Back, a double click and a second tab."""

import pytest
from playwright.sync_api import expect

from tests.support.captures import hosted, lines, session
from tests.support.install import PASSWORD

pytestmark = [pytest.mark.any_database, pytest.mark.slow]


@pytest.fixture(scope="module")
def install(shared_install):
    shared_install.add_user("ada", "admin,operator")
    sandbox = hosted() | {"network": {"access": "enabled"}}
    shared_install.ingest(lines(session(environment=sandbox)))
    shared_install.serve()
    return shared_install


@pytest.fixture
def visit(page, resume_as, install):
    resume_as("ada")
    return lambda path, tab=page: tab.goto(f"{install.url}/p/default/{path}")


def test_a_reload_or_back_after_making_a_key_makes_no_second_one(page, visit, install):
    visit("settings/keys/")
    page.get_by_label("Name").fill("Nightly export")
    page.locator("[name=scopes][value=read]").check()
    page.get_by_role("button", name="Create the key").dblclick()
    expect(page.locator("#shown-once")).to_contain_text("wb_")
    page.wait_for_load_state()
    assert page.reload().request.method == "GET"
    expect(page.locator("#shown-once")).to_have_count(0)
    expect(page.get_by_label("Name")).to_have_value("")
    page.get_by_role("link", name="People").click()
    page.go_back()
    expect(page.get_by_role("row", name="Nightly export")).to_have_count(1)


def test_sending_one_form_keeps_what_was_typed_in_another(page, visit, install):
    install.signed_in("ada").post("/p/default/settings/groups/", data={"name": "obsolete"})
    visit("settings/groups/")
    page.get_by_label("Name").fill("finance")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    discard = page.get_by_role("link", name="Discard it")
    expect(discard).to_be_visible()
    expect(page.get_by_label("Name")).to_have_value("finance")
    discard.click()
    expect(page.get_by_label("Name")).to_have_value("")


def test_a_form_sent_again_while_the_first_is_in_flight_acts_once_and_shows_its_link(page, visit, install):
    visit("settings/")
    page.get_by_label("Username").fill("newcomer")
    with install.stalled(), page.expect_event("requestfailed", lambda dropped: dropped.method == "POST"):
        send_twice = "({ form }) => [0, 300].forEach((delay) => setTimeout(() => form.requestSubmit(), delay))"
        page.get_by_label("Username").evaluate(send_twice)
    link = page.locator("#shown-once").inner_text()
    page.reload()
    assert install.sql("SELECT count(*) FROM agent_sessions_link WHERE username = 'newcomer'") == 1
    assert page.request.get(link).ok


def test_a_note_outlasts_a_refusal_a_reload_and_back_and_goes_once_it_is_saved(page, visit):
    visit("findings/")
    page.locator("[data-row]").first.click()
    note = page.get_by_label("Note")
    note.fill("Agreed with security")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose at least one")
    expect(note).to_have_value("Agreed with security")
    page.reload()
    expect(note).to_have_value("Agreed with security")
    page.locator("[name=finding]").first.check()
    page.locator("[data-row]").first.click()
    page.go_back()
    expect(page.locator("[name=finding]").first).to_be_checked()
    expect(note).to_have_value("Agreed with security")
    page.get_by_role("button", name="Acknowledge").dblclick()
    expect(page.locator("main > .banner:visible")).to_have_text(["Acknowledged 1 finding."])
    assert page.evaluate("JSON.stringify(sessionStorage)").count("Agreed") == 0


def test_a_draft_outlasts_a_sign_in_and_does_not_overwrite_another_tabs_change(page, visit):
    visit("settings/privacy/")
    patterns = page.get_by_label("Custom secret patterns")
    patterns.fill("acme_[a-z]+")
    other = page.context.new_page()
    visit("settings/privacy/", other)
    other.get_by_label("Legal hold").check()
    other.get_by_role("button", name="Save").click()
    expect(other.get_by_text("Saved.")).to_be_visible()
    page.context.clear_cookies(name="watchbill_session")

    page.get_by_role("button", name="Save").click()
    page.get_by_label("Username").fill("ada")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(patterns).to_have_value("acme_[a-z]+")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was saved, because “Legal hold")
    expect(patterns).to_have_value("acme_[a-z]+")
