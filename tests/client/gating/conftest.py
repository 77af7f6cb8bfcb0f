from functools import cache

import pytest

from tests.client.gating.support import Application, Reviewer, Scene
from watchbill_client._server import Server


@pytest.fixture(scope="session")
def reviewer(server):
    server.add_user("rita", "reviewer")

    @cache
    def editor():
        server.add_user("ed", "reviewer")
        return server.signed_in("ed")

    with server.api("review,read", "--user", "rita") as api:
        yield Reviewer(api, editor)


@pytest.fixture
def wb(server, connect):
    return connect(server.url, server.key)


@pytest.fixture
def scene(simulator, reviewer):
    return Scene(simulator, reviewer)


@pytest.fixture
def ran():
    """The arguments of each run of `refund`."""
    return []


@pytest.fixture
def refund(wb, ran):
    @wb.gated
    def refund(arguments):
        ran.append(arguments)
        return {"refunded": arguments}

    return refund


@pytest.fixture(params=["sync", "async"])
def app(request, wb, sdk, async_sdk, scene):
    application = Application(wb, sdk if request.param == "sync" else async_sdk, scene)
    yield application
    scene.cancel()


@pytest.fixture
def meddle(monkeypatch):
    """meddle(step, change) puts `change(send)` in place of each request to Watchbill whose path ends with `step`."""

    def install(step, change):
        request = Server.request

        def meddled(server, method, path, **options):
            def send():
                return request(server, method, path, **options)

            return change(send) if path.endswith(step) else send()

        monkeypatch.setattr(Server, "request", meddled)

    return install
