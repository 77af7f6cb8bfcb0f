from decimal import Decimal

import pytest

from sessions.domain.limits import ID_LENGTH
from sessions.projections.locking import rebuild_project
from tests.support.captures import T0, at, command, derived, session, store, turn, usage


@pytest.fixture
def post(api):
    client = api("ingest")
    return lambda what, **body: client.post(f"/api/v1/sessions/sess_1/{what}", body, content_type="application/json")


@pytest.fixture
def two_tasks(project):
    store(project, session(), turn(usage=usage(5)), turn("turn_2", T0 + 60, usage=usage(5)))


def verdicts(project):
    return [task["verdict"] for task in derived(project)["sess_1"]["tasks"]]


def tool_costs(project):
    return [Decimal(task["cost"]["tools"]) for task in derived(project)["sess_1"]["tasks"]]


def test_a_failed_check_fails_the_task_that_it_names_or_else_the_latest(project, two_tasks, post):
    assert post("checks", passed=False).status_code == 201
    assert verdicts(project) == ["completed", "failed"]
    post("checks", passed=False, task_id="turn_1")
    assert verdicts(project) == ["failed", "failed"]


def test_a_later_check_replaces_only_one_of_the_same_name(project, two_tasks, post):
    post("checks", passed=False, name="ledger")
    post("checks", passed=True, name="tone")
    assert verdicts(project)[1] == "failed"
    post("checks", passed=True, name="ledger")
    assert verdicts(project)[1] == "completed"


def test_a_repeated_check_does_not_undo_a_later_one(project, two_tasks, post):
    post("checks", passed=False, id="first")
    post("checks", passed=True, id="second")
    assert post("checks", passed=False, id="first").status_code == 200
    assert verdicts(project)[1] == "completed"


def test_a_fee_is_in_its_tasks_tool_cost_once(project, two_tasks, post):
    fee = {"name": "geocoder", "amount": "0.25", "task_id": "turn_1"}
    assert [post("charges", id=id, **fee).status_code for id in "aab"] == [201, 200, 201]
    assert tool_costs(project) == [Decimal("0.5"), 0]


@pytest.mark.parametrize("amount", [0, 100, "1e2", 0.1, "999999.999999999999", "0.000000000001"])
def test_a_fee_keeps_its_exact_amount(project, two_tasks, post, amount):
    post("charges", name="geocoder", amount=amount)
    assert tool_costs(project)[1] == Decimal(str(amount))


def test_reports_with_the_longest_ids_stay_apart(project, two_tasks, post):
    for last in "ab":
        post("charges", name="geocoder", amount="1", id="x" * (ID_LENGTH - 1) + last)
    assert tool_costs(project)[1] == 2


def test_reports_that_come_before_their_task_count_once_it_arrives_and_after_a_rebuild(project, post):
    post("checks", passed=False)
    post("charges", name="geocoder", amount="0.25", task_id="turn_1")
    store(project, session(), turn(usage=usage(5)))
    assert (verdicts(project), tool_costs(project)) == (["failed"], [Decimal("0.25")])
    before = derived(project)
    list(rebuild_project(project))
    assert derived(project) == before


@pytest.mark.parametrize(
    ("what", "body"),
    [("checks", {"passed": "no"}), *(("charges", {"name": "a", "amount": each}) for each in ("-1", "NaN", "1e6"))],
)
def test_a_report_that_makes_no_sense_is_refused(project, post, what, body):
    assert post(what, **body).status_code in (400, 422)
    assert not project.sessions.exists()


def test_listed_items_keep_the_services_order_however_their_pages_arrive(project, api):
    def page(seen_at, turn_id, turn_start, offset, ids):
        listed = {"object": "list", "data": [command(id, turn_id=turn_id) for id in ids]}
        return at(seen_at, listed) | {"listing": {"turn_created_at": turn_start, "offset": offset}}

    store(project, session(), turn(), turn("turn_2", T0 + 60), at(T0 + 5, command("m")))
    store(project, page(T0 + 100, "turn_2", T0 + 60, 0, "ba"))
    store(project, page(T0 + 101, "turn_1", T0, 2, "mc"))
    store(project, page(T0 + 102, "turn_1", T0, 0, "zy"))
    items = api("read").get("/api/v1/sessions/sess_1/items").json()["data"]
    assert "".join(each["id"] for each in items) == "zymcba"
