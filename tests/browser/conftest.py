import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.install import PASSWORD
from tests.support.programs import program

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    """A page on which a script error or a refusal by the content security policy fails the test."""
    context, problems = browser.new_context(viewport={"width": 1400, "height": 900}), []
    page = context.new_page()
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    yield page
    context.close()
    assert problems == []


@pytest.fixture
def sign_in(page, install):
    def sign_in_as(name):
        page.goto(install.url)
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()

    return sign_in_as
