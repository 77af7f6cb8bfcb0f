import pytest

from sessions.ingest.storing import record_action
from tests.support.captures import T0, at, command, event, item, session, store, subagent, turn

ERRORS = "completed_with_errors"
CHILD = {"id": "turn_2", "start": T0 + 1, "seconds": 4, "subagent_id": "subagent_1"}


@pytest.fixture
def judged(project):
    """Stores each record by itself, a second after the last, and returns the first task's verdict and reasons."""

    def judge(*records):
        for offset, record in enumerate(records):
            stored = store(project, record if "event" in record else at(T0 + offset, record))
        task = stored.tasks.get(key="turn_1")
        return task.verdict, [(reason["code"], reason["item_id"]) for reason in task.reasons]

    return judge


def call(id, status="in_progress", **arguments):
    return item("function_call", id, status=status, call_id=id, name="refund", arguments=arguments)


def result(call_id, error=None):
    return item("function_call_output", f"out_{call_id}", call_id=call_id, error=error)


def evaluation(id, verdict, iteration=1, status="completed", **fields):
    body = {"id": id, "status": status, "verdict": verdict, "iteration": iteration}
    return event(f"outcome.evaluation.{status}", evaluation=body, **fields)


@pytest.mark.parametrize(
    ("status", "verdict"),
    [("waiting", "unfinished"), ("failed", "failed"), ("cancelled", "cancelled"), ("completed", ERRORS)],
)
def test_how_the_turn_ended_outranks_a_failed_command(judged, status, verdict):
    assert judged(command("c1", exit_code=1), turn(status=status))[0] == verdict


def test_a_failure_followed_by_a_success_of_the_same_command_is_recovered(judged):
    assert judged(turn(), command("c1", exit_code=1), command("c2")) == ("completed", [("recovered", "c1")])


def test_an_earlier_success_or_another_command_recovers_nothing(judged):
    commands = command("c1"), command("c2", exit_code=1), command("c3", "pwd")
    assert judged(turn(), *commands) == (ERRORS, [("command_failed", "c2")])


def test_a_subagents_success_that_is_polled_late_does_not_recover_a_later_failure(judged):
    failure, success = at(T0 + 8, command("c2", exit_code=1)), at(T0 + 60, command("c1", turn_id="turn_2"))
    assert judged(turn(), turn(**CHILD), failure, success) == (ERRORS, [("command_failed", "c2")])


def test_a_call_is_recovered_by_one_with_equal_arguments(judged):
    records = call("f1", amount=3), result("f1", "Timed out"), call("f2", amount=3.0), result("f2")
    assert judged(turn(), *records) == ("completed", [("recovered", "f1")])


def test_a_call_that_was_never_answered_is_an_error(judged):
    assert judged(call("f1"), turn()) == (ERRORS, [("unanswered", "f1")])


def test_a_failed_web_search_is_an_error(judged):
    assert judged(turn(), item("web_search_call", "w1", status="failed")) == (ERRORS, [("call_failed", "w1")])


def test_a_denied_call_is_shown_as_denied_and_lowers_nothing(project, judged):
    assert judged(turn(), call("f1"), result("f1", "Denied"))[0] == ERRORS
    record_action(project, "sess_1", {"type": "approval.denied", "status": "denied", "call_id": "f1"}, by="Ada")
    task = project.tasks.get()
    assert (task.verdict, task.reasons[0]["code"]) == ("completed", "denied")


def test_a_failed_subagent_turn_is_an_error_of_its_task(judged):
    assert judged(turn(), subagent(), turn(status="failed", **CHILD)) == (ERRORS, [("subagent_failed", None)])


def test_a_failed_session_fails_only_its_last_task(project):
    store(project, turn(), session(status="failed", error="Out of disk"))
    stored = store(project, turn("turn_2", T0 + 60, None, "in_progress"))
    assert dict(stored.tasks.values_list("key", "verdict")) == {"turn_1": "completed", "turn_2": "failed"}


def test_a_session_that_fails_before_any_turn_is_failed(project):
    assert store(project, session(status="failed")).verdict == "failed"


def test_an_environment_that_fails_during_a_task_fails_it(judged):
    failure = event("environment.failed", environment={"error": {"message": "Setup failed"}})
    assert judged(turn(seconds=None, status="in_progress"), failure) == ("failed", [("environment_failed", None)])


def test_an_environment_that_fails_after_a_task_leaves_it_completed(project):
    assert store(project, turn(), event("environment.failed", environment={})).verdict == "completed"


def test_the_last_evaluation_decides(judged):
    assert judged(turn(), evaluation("e1", "fail", turn_id="turn_1")) == (ERRORS, [("evaluation_failed", None)])
    assert judged(evaluation("e2", "pass", 2, turn_id="turn_1")) == ("completed", [])


def test_an_evaluation_that_names_its_turn_only_at_first_still_counts(judged):
    records = evaluation("e1", None, status="in_progress", turn_id="turn_1"), evaluation("e1", "fail")
    assert judged(turn(), *records)[0] == ERRORS


def test_a_session_takes_its_worst_tasks_verdict(project):
    assert store(project, turn(status="cancelled"), turn("turn_2", T0 + 60)).verdict == "cancelled"
    assert store(project, turn("turn_3", T0 + 120, status="failed")).verdict == "failed"
    assert store(project, turn("turn_4", T0 + 180, None, "in_progress")).verdict == "unfinished"
