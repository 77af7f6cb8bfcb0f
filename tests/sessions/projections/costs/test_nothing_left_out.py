"""A cost that is marked complete leaves nothing out. On gpt-5.4, the usual tokens here cost $0.008."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from dashboard.operations.erasure import erase_session
from sessions.projections.costs.models import PriceEdition, Rate
from sessions.projections.costs.published import update_price_book
from sessions.projections.locking import rebuild_project
from tests.support.captures import T0, at, event, session, store, turn, usage
from tests.support.responses import request, response, shell, shell_output

IMAGE = {"type": "image_generation_call", "id": "ig_1", "status": "completed"}
IMAGE_USAGE = {
    "input_tokens": 1050,
    "input_tokens_details": {"text_tokens": 50, "image_tokens": 1000},
    "cached_tokens_details": {"cached_text_tokens": 0, "cached_image_tokens": 500},
    "output_tokens": 5100,
    "output_tokens_details": {"text_tokens": 100, "image_tokens": 5000},
}
SEPTEMBER = int(datetime(2026, 9, 1, tzinfo=UTC).timestamp())


def reply(*output, **fields):
    return response("a", *output, **{"model": "gpt-5.4", "counts": (2000, 0, 200)} | fields)


def searches(count):
    return [
        {"type": "web_search_call", "id": f"ws_{n}", "status": "completed", "action": {"type": "search"}}
        for n in range(count)
    ]


def drawn(model, **fields):
    return reply(
        IMAGE, tools=[{"type": "image_generation", "model": model}], tool_usage={"image_gen": IMAGE_USAGE}, **fields
    )


def in_window(window):
    return request("a", input="Hi", background_options={"completion_window": window})


def sdk_span(*output, **data):
    data |= {"type": "response", "model": "gpt-5.4", "usage": usage(2000, 0, 200), "output": list(output)}
    times = {"started_at": "2026-11-03T10:00:00Z", "ended_at": "2026-11-03T10:00:05Z"}
    return {"object": "trace.span", "id": "span_1", "trace_id": "trace_1", "span_data": data, **times}


def evaluated(model="gpt-6-luna", counts=(1_000_000, 0, 0), **fields):
    evaluation = {"id": "eval_1", "outcome_id": "out_1", "turn_id": "turn_1", "status": "completed", "verdict": "pass"}
    ended = event("outcome.evaluation.completed", evaluation=evaluation | {"usage": counts and usage(*counts)})
    configured = session(model="gpt-5.4", outcome=model and {"id": "out_1", "model": model}, **fields)
    return [at(T0, each) for each in (turn(usage=usage(2000, 0, 200)), ended, configured)]


PRICED = {
    "a window of 2 hours": ([in_window("2h"), reply()], "0.0056"),
    "a window of 8 hours": ([reply(), in_window("8h")], "0.0048"),
    "the soonest window": ([in_window("soonest"), reply()], "0.008"),
    "a long request in a window": ([in_window("8h"), reply(counts=(300_000, 0, 0))], "0.9"),
    "a batch, whose searches are not halved": (
        [{"id": "b", "custom_id": "1", "response": {"body": reply(*searches(1))}}],
        "0.014",
    ),
    "flex before it was listed": ([reply(service_tier="flex", start=SEPTEMBER)], "0.004"),
    "priority before it was listed": ([reply(service_tier="priority", start=SEPTEMBER)], "0.016"),
    "flex when the model cost more": (
        [reply(model="gpt-5.6-sol", service_tier="flex", start=SEPTEMBER - 20 * 86400)],
        "0.008",
    ),
    "searches as they are counted": ([reply(*searches(3), tool_usage={"web_search": {"num_requests": 2}})], "0.028"),
    "searches that were free": ([reply(*searches(3), tool_usage={"web_search": {"num_requests": 0}})], "0.008"),
    "the preview with reasoning": ([reply(*searches(2), tools=[{"type": "web_search_preview"}])], "0.028"),
    "the preview without": (
        [
            reply(*searches(2), model="gpt-4.1-2025-04-14"),
            request("a", tools=[{"type": "web_search_preview_2025_03_11"}]),
        ],
        "0.0556",
    ),
    "an image": ([drawn("gpt-image-2")], "0.16625"),
    "an image whose text has its own rate": ([drawn("gpt-image-1.5")], "0.17425"),
    "an SVG": (
        [reply(IMAGE | {"svg_usage": {"model": "gpt-5.4", "input_tokens": 2000, "output_tokens": 200}})],
        "0.016",
    ),
    "a container in an SDK run": (
        [
            sdk_span(
                shell("c", "ls", "cntr_1"),
                shell_output("c", ""),
                tools=[{"type": "shell", "environment": {"type": "container_auto", "memory_limit": "64g"}}],
            )
        ],
        "0.488",
    ),
    "searches in an SDK run": ([sdk_span(*searches(3), tool_usage={"web_search": {"num_requests": 1}})], "0.018"),
    "an evaluation": (evaluated(), "0.108"),
}
UNPRICED = {
    "an image with no usage": ([reply(IMAGE)], "its tokens are not in the capture"),
    "an image by a model that is not named": ([drawn(None)], "does not name"),
    "an image by a model with no price": ([drawn("gpt-image-99")], "gpt-image-99 has no price"),
    "a tool that is new": ([reply({"type": "hologram_call", "id": "h"})], "may have a fee"),
    "a container with no id": (
        [
            reply(
                shell("c", "ls"),
                shell_output("c", ""),
                tools=[{"type": "shell", "environment": {"type": "container_auto"}}],
            )
        ],
        "container",
    ),
    "an evaluation with no usage": (evaluated(counts=None), "tokens of an outcome evaluation"),
    "an evaluation with no model": (evaluated(model=None), "model of an outcome evaluation"),
    "automatic review": (evaluated(counts=(0, 0, 0), review="auto_review"), "automatic review"),
}


def cost_after_each_stage(project, records):
    for record in records:
        store(project, record)
    for change in (lambda: None, lambda: erase_session(project.sessions.get(), "Asked to", by="a test")):
        change()
        yield project.tasks.get()
        list(rebuild_project(project))
        yield project.tasks.get()


@pytest.mark.parametrize(("records", "total"), PRICED.values(), ids=PRICED)
def test_it_is_priced_and_stays_so_through_a_rebuild_and_an_erasure(project, records, total):
    for task in cost_after_each_stage(project, records):
        assert (task.total_cost, task.cost_complete) == (Decimal(total), True)
        assert sum(charge.amount for charge in task.charges.all()) == task.total_cost


@pytest.mark.parametrize(("records", "reason"), UNPRICED.values(), ids=UNPRICED)
def test_what_cannot_be_priced_is_said(project, records, reason):
    for task in cost_after_each_stage(project, records):
        assert (task.total_cost, task.cost_complete) == (Decimal("0.008"), False)
        assert any(reason in note for note in task.cost_notes)


def test_a_discount_is_shown_beside_its_rate(project, viewer):
    store(project, in_window("8h"), reply())
    assert (
        "$2.50 per million, less 40% for its completion window" in viewer.get("/p/default/sessions/resp_a/costs/").text
    )


def test_an_admin_can_price_an_image_model(project, member, signed_in):
    rates = dict.fromkeys(("input", "output", "image_input", "cached_image_input", "image_output"), "100")
    form = {"name": "gpt-image-99", "starts_on": "2026-01-01", "source": "Our contract", **rates}
    signed_in(member("admin")).post("/p/default/costs/prices/image/", form)
    assert store(project, drawn("gpt-image-99")).total_cost == Decimal("0.623")


def test_an_upgrade_adds_a_tiers_earlier_prices_and_changes_no_other(project):
    flex = Rate.objects.filter(subject="gpt-5.4", tier="flex", meter="input")
    flex.update(starts_on=date(2026, 10, 12))
    PriceEdition.objects.all().delete()
    update_price_book()
    assert [(rate.starts_on.year, rate.usd) for rate in flex.order_by("starts_on")] == [
        (2000, Decimal("1.25")),
        (2026, Decimal("1.25")),
    ]


def interpreted(container="cntr_2"):
    return {
        "type": "code_interpreter_call",
        "id": "ci_1",
        "container_id": container,
        "code": "1",
        "status": "completed",
    }


LARGE_INTERPRETER = {"type": "code_interpreter", "container": {"type": "auto", "memory_limit": "64g"}}
SMALL_SHELL = {"type": "shell", "environment": {"type": "container_auto", "memory_limit": "1g"}}
SVG = IMAGE | {"id": "ig_2", "svg_usage": {"model": "gpt-5.4", "input_tokens": 2000, "output_tokens": 200}}


@pytest.mark.parametrize("other_tool", [SMALL_SHELL, {"type": "local_shell"}])
def test_a_container_has_the_memory_of_the_tool_that_ran(project, other_tool):
    assert store(project, reply(interpreted(), tools=[other_tool, LARGE_INTERPRETER])).total_cost == Decimal("0.488")


@pytest.mark.parametrize(
    ("record", "why"),
    [
        (reply(interpreted(None)), "does not name"),
        (reply(shell("c", "ls", "cntr_1"), interpreted(), tools=[SMALL_SHELL, LARGE_INTERPRETER]), "different sizes"),
        (reply(IMAGE, SVG), "its tokens are not in the capture"),
        (reply(model="gpt-4o-search-preview"), "searches the web"),
    ],
    ids=["no container id", "two sizes", "an image beside an SVG", "a search model"],
)
def test_a_response_says_what_its_cost_lacks(project, record, why):
    task = store(project, record).tasks.get()
    assert (task.cost_complete, why in " ".join(task.cost_notes)) == (False, True)


def test_an_unknown_tool_counts_though_the_last_event_leaves_it_out(project):
    done = {"type": "response.output_item.done", "item": {"type": "hologram_call", "id": "h_1"}, "sequence_number": 1}
    assert not store(project, reply(), {"response_id": "resp_a", "event": done}).cost_complete


@pytest.mark.parametrize("tier", ["batch", "flex"])
def test_a_batch_has_one_discount_whatever_tier_it_names(project, tier):
    line = {"id": "batch_req_1", "custom_id": "1", "response": {"body": reply(service_tier=tier)}}
    stored = store(project, line)
    assert (stored.total_cost, stored.cost_complete) == (Decimal("0.004"), True)
