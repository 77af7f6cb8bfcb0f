"""A reviewer's open inbox, while an application asks and a colleague acts."""

import time
from itertools import count

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.any_database

CALLS = count()


@pytest.fixture(scope="module")
def install(shared_install):
    for name in ("ada", "grace"):
        shared_install.add_user(name, "reviewer")
    (shared_install.folder / "policy.yaml").write_text("rules: [{tool: wire_money, action: review, approvals: 2}]")
    shared_install.run("policy", "load", "policy.yaml")
    shared_install.serve()
    shared_install.application, shared_install.colleague = shared_install.api("ask"), shared_install.signed_in("grace")
    return shared_install


class Request:
    def __init__(self, install, tool, arguments):
        question = {"session_id": "sess_1", "call_id": f"call_{next(CALLS)}", "tool": tool, "arguments": arguments}
        self.install, self.id = install, install.application.post("/approvals", json=question).json()["id"]

    @property
    def status(self):
        return self.read()["status"]

    def read(self):
        return self.install.application.get(f"/approvals/{self.id}").json()

    def colleague_does(self, step, **form):
        assert self.install.colleague.post(f"/p/default/approvals/{self.id}/{step}/", data=form).status_code == 302


@pytest.fixture
def ask(install):
    """Whatever is left pending is denied afterwards, so that each test starts with an empty inbox."""
    asked = []

    def about(tool="issue_refund", **arguments):
        asked.append(Request(install, tool, arguments or {"amount": 10}))
        return asked[-1]

    yield about
    for request in asked:
        request.colleague_does("decide", decision="deny", reason="The test is over")
        if request.status == "pending":  # The colleague has voted already.
            form = {"decision": "deny", "reason": "The test is over"}
            install.signed_in("ada").post(f"/p/default/approvals/{request.id}/decide/", data=form)


@pytest.fixture
def open_inbox(page, resume_as, install):
    def open_page(*, live=True):
        if not live:
            page.route_web_socket("**/*", lambda _: None)
        resume_as("ada")
        page.goto(f"{install.url}/p/default/approvals/")
        page.wait_for_selector("body[data-connected]")
        page.wait_for_load_state("networkidle")

    return open_page


def approve_button(page):
    return page.get_by_role("button", name="Approve")


def votes_sent(page):
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    return sent


def test_requests_appear_without_a_reload_and_do_not_displace_the_one_being_read(page, open_inbox, ask):
    open_inbox()
    page.evaluate("window.sameDocument = true")
    ask("issue_refund")
    expect(page.locator("#request h2")).to_have_text("issue_refund")
    ask("send_email")
    expect(page.locator("#requests [data-row]")).to_have_count(2)
    assert (page.locator("#request h2").inner_text(), page.evaluate("sameDocument")) == ("issue_refund", True)


def test_j_and_k_move_and_a_twice_approves_the_selected_request(page, open_inbox, ask):
    requests = [ask(tool) for tool in ("first", "second", "third")]
    open_inbox()
    for key, tool in [("j", "second"), ("j", "third"), ("k", "second")]:
        with page.expect_navigation():
            page.keyboard.press(key)
        expect(page.locator("#request h2")).to_have_text(tool)
    page.keyboard.type("aa")
    expect(page.get_by_text("You approved second.")).to_be_visible()
    assert [each.status for each in requests] == ["pending", "approved", "pending"]


@pytest.mark.parametrize("typed", ["a", "a fair sum", "not a bazaar"])
def test_one_a_does_not_approve_nor_do_words_typed_outside_the_reason(page, open_inbox, ask, typed):
    request = ask()
    open_inbox()
    sent = votes_sent(page)
    page.clock.set_fixed_time(time.time())
    page.keyboard.type(typed)
    page.wait_for_timeout(200)
    assert (sent, request.status) == ([], "pending")


def test_a_double_click_does_not_approve_the_next_request_too(page, open_inbox, ask):
    first, second = ask(), ask()
    open_inbox()
    with page.expect_navigation():
        approve_button(page).click()
    sent = votes_sent(page)
    approve_button(page).hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.wait_for_timeout(200)
    assert (sent, first.status, second.status) == ([], "approved", "pending")


def test_a_half_typed_reason_survives_a_refresh(page, open_inbox, ask):
    request = ask("wire_money")
    open_inbox()
    page.keyboard.type("dThe account is")
    request.colleague_does("decide", decision="approve")
    expect(page.locator("#request")).to_contain_text("has grace")
    page.keyboard.type(" a fake")
    page.get_by_role("button", name="Deny").click()
    expect(page.get_by_text("You denied wire_money.")).to_be_visible()
    assert request.read()["refusal"].endswith("The account is a fake")


def test_the_rest_of_a_reason_is_not_taken_for_shortcuts_when_its_box_goes(page, open_inbox, ask):
    request, _ = ask(), ask()
    open_inbox()
    page.clock.set_fixed_time(time.time())
    page.keyboard.type("dToo much, ")
    request.colleague_does("decide", decision="deny", reason="Paid already")
    expect(page.locator("#request")).to_contain_text("Paid already")
    address = page.url
    page.keyboard.type("just/")
    page.wait_for_timeout(200)
    assert page.url == address


def test_a_reason_stays_on_the_page_when_a_colleague_decides_first(page, open_inbox, ask):
    request = ask()
    open_inbox()
    page.keyboard.type("dToo <b>much")
    request.colleague_does("decide", decision="deny", reason="Paid already")
    expect(page.get_by_role("alert").filter(has_text="was not saved")).to_contain_text("Too <b>much")


def test_a_reason_is_put_back_once_an_edit_has_been_read(page, open_inbox, ask):
    request = ask()
    open_inbox()
    page.keyboard.type("dWrong account")
    request.colleague_does("edit", arguments='{"amount": 99}', revision=0)
    expect(page.get_by_text("Wrong account")).to_be_visible()
    page.get_by_role("link", name="Read the new revision").click()
    expect(page.get_by_label("Reason")).to_have_value("Wrong account")


def test_an_edit_takes_the_button_away_until_the_new_revision_is_read(page, open_inbox, ask):
    request = ask()
    open_inbox()
    request.colleague_does("edit", arguments='{"amount": 99}', revision=0)
    expect(page.get_by_text("edited while this was on screen")).to_be_visible()
    expect(approve_button(page)).to_have_count(0)
    page.get_by_role("link", name="Read the new revision").click()
    expect(page.locator(".diff ins")).to_contain_text("99")
    approve_button(page).click()
    expect(page.get_by_text("You approved issue_refund.")).to_be_visible()


@pytest.mark.parametrize(
    ("step", "form", "says", "status"),
    [
        ("edit", {"arguments": '{"amount": 99}', "revision": 0}, "were edited, so that did not count", "pending"),
        ("decide", {"decision": "deny", "reason": "Paid already"}, "too late: this request is denied", "denied"),
    ],
)
def test_a_stale_click_is_refused_with_the_reason(page, open_inbox, ask, step, form, says, status):
    request = ask()
    open_inbox(live=False)
    request.colleague_does(step, **form)
    approve_button(page).click()
    expect(page.get_by_text(says)).to_be_visible()
    assert request.status == status


def test_on_a_phone_a_request_is_opened_before_it_can_be_approved(page, open_inbox, ask):
    page.set_viewport_size({"width": 375, "height": 667})
    request = ask(amount=10, note="long" * 100)
    open_inbox()
    expect(approve_button(page)).to_be_hidden()
    with page.expect_navigation():
        page.locator("[data-row]").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert approve_button(page).bounding_box()["height"] >= 44
    approve_button(page).click()
    expect(page.get_by_text("You approved issue_refund.")).to_be_visible()
    assert request.status == "approved"
