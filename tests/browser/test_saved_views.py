import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.captures import lines, message, session, turn

pytestmark = [pytest.mark.any_database, pytest.mark.slow]

CAPTURE = lines(
    session("a"),
    turn(session_id="a"),
    message("m", "Refund the order", "user"),
    session("b"),
    turn("turn_2", session_id="b"),
    message("n", "Compare kettles", "user", turn_id="turn_2"),
)


@pytest.fixture(scope="module")
def install(shared_install):
    shared_install.add_user("staff", "operator")
    shared_install.ingest(CAPTURE)
    shared_install.serve()
    return shared_install


def test_a_search_is_saved_found_again_and_removed_by_keyboard(page, sign_in, install):
    sign_in("staff")
    page.goto(f"{install.url}/p/default/sessions/")
    rows, link = page.locator("[data-row]"), page.get_by_role("link", name="Shopping")
    page.keyboard.press("/")
    page.keyboard.type("kettles")
    expect(rows).to_have_text(["Compare kettles"])
    for _ in range(3):  # Back past the two tabs.
        page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Save these filters as")).to_be_focused()
    expect(page.get_by_label("Move its dates")).to_be_hidden()
    page.keyboard.type("Shopping\n")
    expect(link).to_have_attribute("aria-current", "true")

    page.get_by_role("searchbox").fill("refund")
    expect(link).not_to_have_attribute("aria-current", "true")
    link.press("Enter")
    expect(rows).to_have_text(["Compare kettles"])

    page.wait_for_load_state()
    page.keyboard.press("v")
    expect(page.get_by_label("Save these filters as")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#view-menu summary")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Remove Shopping").press("Enter")
    expect(link).to_have_count(0)
    expect(page).to_have_url(re.compile(r"\?q=kettles$"))


def test_a_period_that_ends_today_is_shared_as_a_moving_one_on_a_phone(page, sign_in, install):
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in("staff")
    page.goto(f"{install.url}/p/default/costs/?from=2026-11-01&to={datetime.now(UTC).date()}")
    page.get_by_text("Save view").click()
    expect(page.locator("#view-menu > div")).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("Move its dates")).to_be_checked()
    page.get_by_label("Save these filters as").fill("W" * 40)
    page.get_by_label("Share with the project").check()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("link", name="Shared: WWW")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
