import re

import pytest
from playwright.sync_api import expect

from tests.support.captures import lines, message, session, subagent, turn

pytestmark = [pytest.mark.any_database, pytest.mark.slow]

CAPTURE = lines(
    *(session("a", metadata={"team": "pay"}), turn(session_id="a"), subagent(session_id="a")),
    *(turn("child", session_id="a", subagent_id="subagent_1"), message("own", "Found it", turn_id="child")),
    *(message(f"m{number}", f"Step {number}") for number in range(60)),
    *(session("b", metadata={"team": "pay"}), turn("turn_2", status="failed", session_id="b")),
    *(session("c", metadata={"team": "pay"}), turn("turn_3", status="cancelled", session_id="c")),
)


@pytest.fixture(scope="module")
def install(shared_install):
    shared_install.add_user("staff", "auditor")
    shared_install.ingest(CAPTURE)
    shared_install.serve()
    return shared_install


def test_several_verdicts_are_shown_and_outlast_a_change_of_order_and_an_export(page, resume_as, install):
    resume_as("staff")
    page.goto(f"{install.url}/p/default/sessions/?verdict=failed&verdict=unfinished&metadata.team=pay")
    menu = page.locator(".several").first
    expect(menu.locator("summary")).to_have_text("Verdict: Unfinished, Failed")
    menu.locator("summary").click()
    menu.get_by_label("Cancelled").check()
    page.get_by_label("Order").select_option("oldest")
    expect(page).to_have_url(re.compile(r"verdict=unfinished&verdict=failed&verdict=cancelled&sort=oldest&metadata"))
    expect(menu.locator("summary")).to_have_text("Verdict: Unfinished, Failed, Cancelled")
    expect(page.locator("[data-row]")).to_have_count(2)
    page.get_by_role("link", name="Export these").click()
    page.get_by_role("button", name="Create the report").click()
    expect(page.locator(".stored-report")).to_contain_text("2 sessions, 2 tasks")


def test_on_a_phone_a_steps_detail_is_on_screen_with_its_row_and_names_its_subagent(page, resume_as, install):
    resume_as("staff")
    page.set_viewport_size({"width": 390, "height": 760})
    page.goto(f"{install.url}/p/default/sessions/a/?step=own")
    detail, row = page.locator("#detail"), page.locator("#outline [aria-current]")
    expect(detail.get_by_text("By the subagent Ash")).to_be_in_viewport()
    page.get_by_role("button", name="Close the details").click()
    expect(row).to_be_focused()
    page.get_by_role("link", name=re.compile("Step 20$")).click()
    expect(detail.get_by_text("Step 20")).to_be_in_viewport()
    expect(row).to_be_in_viewport()
    assert row.bounding_box()["y"] < page.locator(".close-sheet").bounding_box()["y"]
    page.keyboard.press("Escape")
    expect(detail).not_to_be_in_viewport()
