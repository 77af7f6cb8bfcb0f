import pytest
from django.conf import settings as django_settings
from django.core.cache import cache
from django.db import connection
from django.test import Client
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from sessions.access.keys import create_key
from sessions.access.people import add_member, create_user
from sessions.access.projects import create_project
from sessions.alerts.sending import add_destination
from sessions.costs.published import update_price_book
from tests.support.following import connection_to_openai, start_follower  # noqa: F401
from tests.support.install import Install
from tests.support.log_guards import unguarded_log

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    if connection.vendor == "sqlite":
        # In a file, as it is for users, so that threads contend for the real write lock.
        connection.settings_dict["TEST"]["NAME"] = str(django_settings.WATCHBILL_HOME / "test.sqlite3")


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """Tests that commit are cleaned up by emptying every table, which the log's triggers would refuse."""
    operations = type(connection.ops)
    flush = operations.execute_sql_flush

    def flush_everything(self, statements):
        with unguarded_log():
            flush(self, statements)
        forget = "INSERT INTO passage_index (passage_index) VALUES ('delete-all')"
        flush(self, [forget if connection.vendor == "sqlite" else "TRUNCATE passage_index"])
        update_price_book()

    with django_db_blocker.unblock():
        update_price_book()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operations, "execute_sql_flush", flush_everything)
        yield


@pytest.fixture(autouse=True)
def _quick_sign_ins(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    cache.clear()


@pytest.fixture(autouse=True)
def _no_checkpoint_outlives_its_project():
    yield
    for kept in django_settings.WATCHBILL_HOME.glob("keys/*/last-checkpoint"):
        kept.unlink()


@pytest.fixture(autouse=True)
def _no_hook_fails_unnoticed(caplog):
    yield
    assert [each.message for each in caplog.get_records("call") if each.name == "sessions.ingest"] == []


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
    return lambda: list(project.destinations.get().alerts.order_by("pk").values_list("title", "body"))
