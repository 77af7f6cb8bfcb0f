import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.install import PASSWORD, Install
from tests.support.programs import program

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    """Chromium's headless shell if there is one. The whole browser takes five times the work to open a window."""
    chromium = shutil.which("chromium-headless-shell") or program("chromium")
    with sync_playwright() as playwright:
        options = ["--disable-background-networking", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=chromium, args=options)


@pytest.fixture(scope="module")
def shared_install(tmp_path_factory):
    """One for a whole file, whose own `install` fixture fills it and starts its server."""
    install = Install(tmp_path_factory.mktemp("browser"))
    yield install
    install.stop()


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def page(tab):
    """A page on which a script error or a refusal by the content security policy fails the test."""
    problems = []
    tab.set_default_timeout(120_000)  # A busy machine can take more than the usual 30 seconds to load Plotly.
    tab.set_viewport_size({"width": 1400, "height": 900})
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    yield tab
    tab.wait_for_timeout(1)  # Playwright hands over waiting events only during a call.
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


@pytest.fixture
def resume_as(page, install):
    """Give the browser a sign-in without loading any page, for tests that go straight to another."""

    def set_cookies(name):
        with closing(install.signed_in(name)) as client:
            cookies = [{"name": key, "value": value, "url": install.url} for key, value in client.cookies.items()]
        page.context.add_cookies(cookies)

    return set_cookies
