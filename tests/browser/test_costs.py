import json
import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support.captures import T0, lines, message, session, turn, usage

pytestmark = [pytest.mark.any_database, pytest.mark.slow]

MARKUP = "<a href='/elsewhere'>Refund</a>"
CAPTURE = lines(
    session("a", metadata={"team": "red"}),
    turn(session_id="a", usage=usage(200_000)),
    message("m", MARKUP, "user"),
    session("b", "gpt-6-sol", name="research"),
    turn("turn_2", T0 + 86_400, session_id="b", usage=usage(200_000)),
    message("n", "Compare kettles", "user", turn_id="turn_2"),
    session("long", "m" * 150),
    turn("turn_3", T0 - 400 * 86_400, session_id="long", usage=usage(1)),
)
MIDNIGHT = T0 // 86_400 * 86_400
BILL = {
    "start_time": MIDNIGHT,
    "end_time": MIDNIGHT + 86_400,
    "results": [{"line_item": "w" * 150, "amount": {"value": 1234.5}}],
}


@pytest.fixture(scope="module")
def install(shared_install):
    shared_install.add_user("staff", "viewer")
    shared_install.ingest(CAPTURE)
    (shared_install.folder / "bill.json").write_text(json.dumps(BILL))
    shared_install.run("bill", "import", "bill.json")
    shared_install.serve()
    return shared_install


@pytest.fixture(scope="module")
def tab(browser):
    """One for all of these tests, as a new one takes seconds to compile Plotly."""
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 320, "height": 700})


@pytest.fixture
def costs(page, resume_as, install):
    resume_as("staff")
    page.goto(f"{install.url}/p/default/costs/?from=2026-11-01&to=2026-11-30")
    return page


@pytest.mark.parametrize(("chart", "narrowed"), [("by-day", "from=2026-11-04"), ("by-group", "agent=research")])
def test_clicking_a_bar_leads_to_its_tasks(costs, chart, narrowed):
    # Plotly takes clicks on a layer that lies over the bars.
    costs.locator(f"[data-chart={chart}] .trace").first.locator(".point").nth(1).click(force=True)
    expect(costs).to_have_url(re.compile(f"/tasks/.*{narrowed}"))
    expect(costs.locator(".asked > a")).to_have_text(["Compare kettles"])


def test_changing_the_grouping_changes_the_address_and_keeps_the_days(costs):
    costs.get_by_label("Group by").select_option("metadata.team")
    expect(costs).to_have_url(re.compile("from=2026-11-01.*group=metadata.team"))
    expect(costs.locator("[data-chart=by-group] .ytick")).to_have_text(["red", "None or unknown"])


def test_markup_in_a_tasks_title_is_drawn_as_text(costs):
    expect(costs.locator("[data-chart=by-task] .ytick").first).to_contain_text(MARKUP[:20])


@pytest.mark.parametrize("chart", ["by-day", "by-group", "by-task", "spread"])
def test_labels_on_an_axis_do_not_overlap_on_a_phone(phone, costs, chart):
    ticks = costs.locator(f"[data-chart={chart}] .xtick text:visible")
    expect(ticks.first).to_be_visible()
    boxes = ticks.evaluate_all(
        "ticks => ticks.map(tick => [tick.getBoundingClientRect().left, tick.getBoundingClientRect().right])"
    )
    assert len(boxes) > 1
    assert all(end < start for (_, end), (start, _) in pairwise(boxes)), boxes


@pytest.mark.parametrize(("address", "parts"), [("bill", ".billed-lines .figure"), ("compare", ".card .days input")])
def test_figures_and_fields_stay_inside_their_card_on_a_phone(phone, page, resume_as, install, address, parts):
    resume_as("staff")
    page.goto(f"{install.url}/p/default/costs/{address}/?from=2026-11-01&to=2026-11-30")
    overhangs = page.locator(f"{parts}:visible").evaluate_all(
        "all => all.map(it => it.getBoundingClientRect().right - it.closest('.card').getBoundingClientRect().right)"
    )
    assert max(overhangs) <= 0


def test_a_long_models_name_does_not_widen_a_sessions_page_on_a_phone(phone, page, resume_as, install):
    resume_as("staff")
    page.goto(f"{install.url}/p/default/sessions/long/costs/")
    expect(page.locator(".charges")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
