"""Pages that stay open while a simulated agent works, with a real server between them."""

import pytest
from playwright.sync_api import expect

from dashboard.demo.simulator.script import Call, Delegate, Helper, Run, Say, Script
from dashboard.demo.simulator.server import Simulator
from dashboard.demo.simulator.service import API_KEY
from tests.browser.accessibility import faults
from tests.support.agents import AGENT, HELLO, WAITS_FOR_A_RESULT
from tests.support.programs import eventually

pytestmark = [pytest.mark.any_database, pytest.mark.slow]

LONG = Script(
    "Count the stock",
    [
        Delegate([Helper("Counter", "Count it.", [Run("count shelves", "nine shelves\n")])]),
        *(Run(f"weigh crate {number}", f"crate {number} is heavy\n") for number in range(40)),
    ],
)


@pytest.fixture(scope="module")
def simulator():
    with Simulator() as running:
        running.behaviour.pace = 0.002
        yield running


@pytest.fixture(scope="module")
def install(shared_install, simulator):
    shared_install.add_user("staff", "operator")
    shared_install.env["OPENAI_API_KEY"] = API_KEY
    shared_install.run("connect", "--base-url", simulator.base_url)
    shared_install.serve()
    return shared_install


@pytest.fixture
def followed(simulator, install):
    """A new session whose stream Watchbill has open."""
    simulated = simulator.create(AGENT)
    eventually(lambda: any(each.session_id == simulated.id for each in simulator.subscribers))
    return simulated


@pytest.fixture
def watch(page, resume_as, install, followed):
    def open_page(tab="tree/"):
        resume_as("staff")
        address = f"{install.url}/p/default/sessions/{followed.id}/{tab}"
        eventually(lambda: page.goto(address).ok)
        page.wait_for_selector("body[data-connected]")

    return open_page


def begin_message(simulator, simulated):
    """Return a way to stream more of a message, which stays unfinished so that no test races its end."""
    turn_id, item_id = simulated.turns[-1]["id"], simulated.new_id("item")
    item = {"type": "message", "id": item_id, "turn_id": turn_id, "role": "assistant", "status": "in_progress"}
    place = {"turn_id": turn_id, "output_index": 9}
    simulator.call(lambda: simulated.emit("turn.item.added", item=item | {"content": []}, **place))
    place |= {"item_id": item_id, "content_index": 0}
    return lambda text: simulator.call(lambda: simulated.emit("turn.output_text.delta", delta=text, **place))


def after_the_last_turns_second(simulated):
    """Turns are dated to the second, so two in the same one have no order."""
    eventually(lambda: simulated.turns and simulated.now() > simulated.turns[-1]["created_at"])


def selected_text(page):
    return page.evaluate("getSelection().toString()")


def test_a_turn_arrives_and_streams_while_the_reader_keeps_their_place(page, watch, simulator, followed):
    simulator.start_turn(followed, HELLO)
    after_the_last_turns_second(followed)
    simulator.start_turn(followed, LONG)
    watch()
    expect(page.locator(".task > .row [title=Completed]")).to_have_count(2)
    page.get_by_role("button", name="Steps of task 1").click()
    page.get_by_role("button", name="Steps of Counter").click()
    expect(page.get_by_role("link", name="count shelves")).to_be_visible()
    page.locator("#completeness summary").click()
    step = page.get_by_role("link", name="weigh crate 30")
    step.click()
    output = page.locator("#detail pre", has_text="crate 30 is heavy")
    output.evaluate("element => getSelection().selectAllChildren(element)")
    assert page.evaluate("scrollY") > 0
    place = step.bounding_box()["y"]

    after_the_last_turns_second(followed)
    simulator.start_turn(followed, Script("Refund it", [Call("refund", {"amount": 5})]))
    expect(page.get_by_role("link", name="Function call: refund")).to_be_visible()
    stream = begin_message(simulator, followed)
    stream("The <b>first</b> words")
    expect(page.locator(".streaming")).to_have_text("The <b>first</b> words")
    stream(", and more")
    expect(page.locator(".streaming")).to_have_text("The <b>first</b> words, and more")

    assert step.bounding_box()["y"] == pytest.approx(place, abs=1)
    assert selected_text(page).strip() == "crate 30 is heavy"
    expect(step).to_be_focused()
    expect(step).to_have_attribute("aria-current", "true")
    expect(page.get_by_role("link", name="count shelves")).to_be_visible()
    expect(page.get_by_role("link", name="Hello there.")).to_be_hidden()
    expect(page.locator("#completeness")).to_have_attribute("open", "")


def test_a_conversation_goes_on_while_its_reader_opens_a_fold_and_writes_a_note(page, watch, simulator, followed):
    simulator.start_turn(followed, LONG)
    watch("conversation/")
    expect(page.locator(".ending [title=Completed]")).to_be_visible()
    fold = page.get_by_role("button", name="40 commands")
    if fold.get_attribute("aria-expanded") == "false":
        fold.click()
    page.get_by_role("link", name="weigh crate 30").click()
    expect(page.locator("#detail")).to_contain_text("crate 30 is heavy")
    page.get_by_text("Add a note").click()
    page.get_by_label("Your note").fill("The scale was off")

    after_the_last_turns_second(followed)
    simulator.start_turn(followed, WAITS_FOR_A_RESULT)
    expect(page.get_by_role("link", name="Function call: refund")).to_be_visible()
    begin_message(simulator, followed)("It is **paid**")
    expect(page.locator(".markdown strong")).to_have_text("paid")

    page.get_by_role("button", name="Add the note").click()
    expect(page.locator(".exchange .note-on-step")).to_contain_text("The scale was off")
    expect(page.locator(".work [aria-current]")).to_contain_text("weigh crate 30")
    assert faults(page) == []


def test_text_stays_selected_in_a_message_that_is_still_growing(page, watch, simulator, followed):
    simulator.start_turn(followed, WAITS_FOR_A_RESULT)
    watch("timeline/")
    expect(page.get_by_role("link", name="Function call: refund")).to_be_visible()
    stream = begin_message(simulator, followed)
    stream("Kettles boil")
    page.locator(".row.message.open a").click()
    prose = page.locator("#detail .prose", has_text="Kettles boil")
    prose.evaluate("({firstChild}) => getSelection().setBaseAndExtent(firstChild, 0, firstChild, 7)")
    stream(" water.")
    expect(prose).to_have_text("Kettles boil water.")
    assert selected_text(page) == "Kettles"


def test_the_page_says_when_its_socket_is_down_and_catches_up_on_return(page, watch, simulator, followed, install):
    sockets, down = [], []

    def relay(socket):
        # While down, the page's socket is closed as soon as it opens, and never reaches the server.
        socket.close() if down else sockets.append((socket, socket.connect_to_server()))

    page.route_web_socket("**/live/", relay)
    watch()
    down.append(True)
    for end in sockets[-1]:
        end.close()
    expect(page.locator("#offline")).to_be_visible()
    simulator.start_turn(followed, HELLO)
    with install.api("read") as reader:
        eventually(lambda: reader.get(f"/sessions/{followed.id}").json()["verdict"] == "completed")
    expect(page.get_by_role("link", name="Hello there.")).to_have_count(0)
    down.clear()
    expect(page.get_by_role("link", name="Hello there.")).to_be_visible()
    expect(page.locator("#offline")).to_be_hidden()


def test_the_log_grows_and_keeps_the_record_that_is_open(page, watch, simulator, followed):
    watch("log/")
    first = page.locator(".record a").first
    first.click()
    expect(page.locator("#detail h2")).to_have_text("Record 1")
    simulator.start_turn(followed, HELLO)
    expect(page.locator(".record", has_text="turn.completed")).to_be_visible()
    expect(page.locator("#detail h2")).to_have_text("Record 1")
    expect(first).to_have_attribute("aria-current", "true")


def test_the_costs_tab_gains_its_chart(page, watch, simulator, followed):
    watch("costs/")
    simulator.start_turn(followed, HELLO)
    expect(page.locator("[data-chart] text.slicetext").filter(has_text="Root agent")).to_be_visible()
    expect(page.locator(".charges")).to_contain_text("Output tokens")


@pytest.mark.parametrize("path", ["", "sessions/"], ids=["overview", "list"])
def test_a_new_session_joins_an_open_page_and_focus_stays(path, page, resume_as, install, simulator, followed):
    simulator.start_turn(followed, Script(f"Earlier {followed.id}", []))
    resume_as("staff")
    page.goto(f"{install.url}/p/default/{path}")
    earlier = page.get_by_role("link", name=f"Earlier {followed.id}")
    earlier.focus()
    earlier.evaluate("element => getSelection().selectAllChildren(element)")
    later = simulator.create(AGENT)
    simulator.start_turn(later, Script(f"Later {later.id}", [Say("Done.", final=True)]))
    expect(page.get_by_role("link", name=f"Later {later.id}")).to_be_visible()
    expect(earlier).to_be_focused()
    assert f"Earlier {followed.id}" in selected_text(page)


def test_cancelling_a_turn_asks_first(page, watch, simulator, followed):
    simulator.start_turn(followed, WAITS_FOR_A_RESULT)
    watch()
    button = page.get_by_role("button", name="Cancel the turn")
    page.once("dialog", lambda dialog: dialog.dismiss())
    button.click()
    assert followed.turns[0]["completed_at"] is None
    page.once("dialog", lambda dialog: dialog.accept())
    button.click()
    expect(page.locator(".summary")).to_contain_text("Cancelled")
    expect(page.get_by_text("Asked to cancel the turn by staff")).to_have_count(1)
    expect(button).to_have_count(0)
