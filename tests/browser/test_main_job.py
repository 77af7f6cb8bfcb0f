import re

import pytest
from playwright.sync_api import expect

from tests.support.captures import T0, at, command, hosted, lines, message, session, subagent, turn, usage

CAPTURE = lines(
    session(environment=hosted()),
    turn(usage=usage(10_000, 8000, 200)),
    message("m", "Refund <b>the kettle</b>", "user"),
    subagent(name="Checker"),
    turn("child", T0 + 1, 2, subagent_id="subagent_1", usage=usage(100)),
    command("c", "cat ledger.csv", "order 17 was paid twice", turn_id="child"),
)


@pytest.fixture(scope="module")
def install(shared_install):
    shared_install.add_user("staff", "operator,reviewer")
    shared_install.serve()
    return shared_install


@pytest.fixture(scope="module")
def application(install):
    with install.api("ask,ingest") as client:
        yield client


def ask(application, call_id):
    question = {"session_id": "sess_1", "call_id": call_id, "tool": "issue_refund", "arguments": {"order": 17}}
    return f"/approvals/{application.post('/approvals', json=question).json()['id']}"


def go_to(page, name):
    page.get_by_role("navigation", name="Project").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    page.wait_for_selector("body[data-connected]")


def test_upload_a_capture_read_a_subagents_command_approve_a_request_and_see_the_chart(page, sign_in, application):
    sign_in("staff")
    go_to(page, "Connect")
    page.get_by_role("link", name="Import a file").click()
    page.wait_for_selector("body[data-connected] #captures")
    page.locator("#captures").set_input_files({"name": "capture.jsonl", "mimeType": "text/plain", "buffer": CAPTURE})
    page.get_by_role("link", name="Open the session").click()
    page.get_by_role("button", name="1 subagent").click()
    page.get_by_role("button", name="Steps of Checker").click()
    page.get_by_role("link", name="cat ledger.csv").click()
    expect(page.locator(".terminal")).to_contain_text("order 17 was paid twice")

    approval = ask(application, "call_main")
    go_to(page, "Approvals")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("You approved issue_refund")).to_be_visible()
    assert application.post(f"{approval}/claim").json()["arguments"] == {"order": 17}

    go_to(page, "Costs")
    page.get_by_label("From").fill("2026-11-01")
    page.get_by_label("To", exact=True).fill("2026-11-30")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".totals .main")).to_contain_text("$0.068")
    expect(page.locator("[data-chart=by-day] .bars .point path").first).to_be_visible()
    expect(page.locator("[data-chart=by-task] .ytick")).to_have_text("Refund <b>the kettle</b>")


def test_the_pending_count_follows_requests_without_a_reload(page, sign_in, application, install):
    sign_in("staff")
    page.wait_for_selector("body[data-connected]")
    approval = ask(application, "call_live")
    expect(page.locator("#pending-count")).to_have_text("1 pending")
    install.signed_in("staff").post(f"/p/default{approval}/decide/", data={"decision": "deny", "reason": "Not ours"})
    expect(page.locator("#pending-count")).to_have_text("")


def test_the_first_a_only_focuses_and_the_second_approves(page, sign_in, application):
    approval = ask(application, "call_keys")
    sign_in("staff")
    go_to(page, "Approvals")
    page.keyboard.press("a")
    expect(page.get_by_role("button", name="Approve")).to_be_focused()
    assert application.get(approval).json()["status"] == "pending"
    page.keyboard.press("a")
    assert application.get(approval, params={"wait": 20}).json()["status"] == "approved"


def test_typing_a_search_narrows_the_list_and_the_keyboard_opens_the_match(page, sign_in, application):
    for key, words in (("sess_2", "purple teapot"), ("sess_3", "green saucer")):
        records = session(key), turn(session_id=key), at(T0, message("m", words, "user"), key)
        application.post("/events", content=lines(*records))
    sign_in("staff")
    go_to(page, "Sessions")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.type("teapot")
    expect(page).to_have_url(re.compile(r"\?q=teapot$"))
    expect(page.locator("[data-row]")).to_have_text(["purple teapot"])
    page.get_by_role("searchbox").blur()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("#detail")).to_contain_text("purple teapot")


def test_the_api_reference_draws_under_the_script_policy(page, sign_in, install):
    sign_in("staff")
    page.goto(f"{install.url}/api/v1/docs")
    expect(page.get_by_text("List Sessions")).to_be_visible()


def test_an_upload_that_fails_on_the_network_says_so_and_can_be_tried_again(page, resume_as, install):
    resume_as("staff")
    page.goto(f"{install.url}/p/default/import/")
    page.route("**/import/", lambda route: route.abort(), times=1)
    file = {"name": "again.jsonl", "mimeType": "text/plain", "buffer": CAPTURE}
    expect(said := page.get_by_text("The files did not reach the server")).to_be_hidden()
    page.locator("#captures").set_input_files(file)
    expect(said).to_be_visible()
    page.locator("#captures").set_input_files(file)
    expect(page.get_by_role("heading", name="again.jsonl")).to_be_visible()
    expect(said).to_be_hidden()
