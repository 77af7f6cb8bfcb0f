import json
import logging

import pytest
from prometheus_client.parser import text_string_to_metric_families

from dashboard.config import logs
from tests.support.captures import session, store, turn


def test_metrics_are_in_prometheus_format(project, ask, api):
    store(project, session(), turn(status="failed"))
    ask(session_id="sess_2")
    families = text_string_to_metric_families(api("read").get("/api/v1/metrics").text)
    samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    wanted = [("watchbill_sessions", "failed"), ("watchbill_approvals", "pending"), ("watchbill_log_failing",)]
    assert [samples[name] for name in wanted] == [1, 1, 0]


def test_a_log_line_has_an_errors_type_and_place_but_not_what_it_quotes(caplog):
    quoted = "what the " + "agent wrote"
    try:
        raise ValueError(quoted)
    except ValueError as error:
        logging.getLogger("test").exception("Failed at /accounts/link/one-time/ with %r", error)
    for formatter in (logs.Plain(), logs.Json()):
        line = formatter.format(caplog.records[0])
        shown = [text for text in ("ValueError", "test_monitoring.py", quoted, "one-time") if text in line]
        assert shown == ["ValueError", "test_monitoring.py"]
    assert json.loads(line)["level"] == "ERROR"


def test_a_log_line_names_the_errors_inside_a_group_and_their_causes(caplog):
    inner = KeyError("payload")
    inner.__cause__ = ValueError("payload")
    logging.getLogger("test").error("Following failed", exc_info=ExceptionGroup("tasks", [inner]))
    line = logs.Json().format(caplog.records[0])
    assert (json.loads(line)["stack"], "payload" in line) == (["ValueError", "KeyError", "ExceptionGroup"], False)


def test_djangos_deployment_checks_are_clean_with_a_secure_address(install):
    install.env["WATCHBILL_URL"] = "https://watchbill.example.com"
    assert "no issues" in install.run("check", "--deploy", "--fail-level", "WARNING").stdout


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("WATCHBILL_URL", "watchbill.example.com", "must start with https://"),
        ("WATCHBILL_URL", "https://example.com/watchbill", "cannot have a path"),
        ("DATABASE_URL", "host=localhost dbname=watchbill", "must start with postgres://"),
        ("REDIS_URL", "localhost:6379", "must start with redis://"),
        ("WATCHBILL_OIDC_ISSUER", "https://id.example.com", "WATCHBILL_OIDC_CLIENT_ID"),
    ],
)
def test_a_wrong_setting_is_refused_in_one_line(install, name, value, said):
    install.env[name] = value
    [line] = install.run("check", check=False).stderr.splitlines()
    assert said in line
