import os

import pytest
from django.conf import settings as django_settings
from django.core.cache import cache
from django.db import connection
from django.test import Client, TransactionTestCase
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from sessions.access.keys import create_key
from sessions.access.people import add_member, create_user
from sessions.access.projects import create_project
from sessions.outbox.alerts import alerts_of
from sessions.outbox.destinations import add_destination
from tests.support.databases import copy_sqlite_template, new_postgresql_database
from tests.support.following import connection_to_openai, start_follower  # noqa: F401
from tests.support.install import Install

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def django_db_setup(worker_id):
    """A copy of the template. A test that commits is followed by a new copy, as the log's triggers refuse a flush."""
    # SQLite's is a file, as it is for users, so that threads contend for the real write lock.
    on_sqlite, name = connection.vendor == "sqlite", f"test_{worker_id}"
    connection.settings_dict["NAME"] = str(django_settings.WATCHBILL_HOME / "test.sqlite3") if on_sqlite else name

    def start_afresh(_test=None):
        connection.close()
        if on_sqlite:
            copy_sqlite_template(connection.settings_dict["NAME"])
        else:
            connection.close_pool()
            new_postgresql_database(server, name=name)

    server = os.environ.get("DATABASE_URL")
    start_afresh()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", start_afresh)
        yield


@pytest.fixture(autouse=True)
def _quick_sign_ins(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    cache.clear()


@pytest.fixture(autouse=True)
def _static_files_on_demand(settings):
    settings.WHITENOISE_AUTOREFRESH = True  # Or each new test client lists them all.


@pytest.fixture(autouse=True)
def _no_checkpoint_outlives_its_project():
    yield
    for kept in django_settings.WATCHBILL_HOME.glob("keys/*/last-checkpoint"):
        kept.unlink()


@pytest.fixture(autouse=True)
def _no_hook_fails_unnoticed(caplog):
    yield
    assert [each.message for each in caplog.get_records("call") if each.name == "sessions.projections.hooks"] == []


@pytest.fixture
def project(db):
    return create_project("default", "Default", by="a test")


@pytest.fixture
def other_project(db):
    return create_project("other", "Other", by="a test")


@pytest.fixture
def member(project):
    """member("reviewer") adds a person with that role, named after it unless a name is given."""

    def add(*roles, name=None, project=project):
        return add_member(project, create_user(name or "-".join(roles), password=None), list(roles), by="a test")

    return add


@pytest.fixture
def signed_in():
    def sign_in(member):
        client = Client()
        client.force_login(member.user)
        return client

    return sign_in


@pytest.fixture
def viewer(member, signed_in):
    return signed_in(member("viewer"))


@pytest.fixture
def api(project):
    """api("read") is a client that sends a key with that scope."""

    def with_key(*scopes, owner=None, project=project):
        key = create_key(project, "test", list(scopes), owner=owner, by="a test")
        return Client(headers={"Authorization": f"Bearer {key}"})

    return with_key


@pytest.fixture
def install(tmp_path):
    install = Install(tmp_path)
    yield install
    install.stop()


@pytest.fixture
def ask(api):
    """ask("call_2") asks about a call over HTTP, and returns the reply."""
    asker = api("ask")

    def about(call_id="call_1", session_id="sess_1", arguments=None, **fields):
        question = {"session_id": session_id, "call_id": call_id, "tool": "issue_refund"}
        question |= {"arguments": arguments or {"amount": 10}} | fields
        return asker.post("/api/v1/approvals", question, content_type="application/json")

    return about


@pytest.fixture
def alerts(project):
    """The alerts that are waiting to be sent."""
    add_destination(project, "Chat", "json://127.0.0.1:9/", by="a test")
    return lambda: [(each.details["title"], each.details["body"]) for each in alerts_of(project).order_by("pk")]
