import asyncio

import httpx2
import openai
import pytest

from dashboard.demo.simulator.service import API_KEY
from tests.client.support import NEW, REFUND, RESEARCH, run, run_async, true_usage
from tests.support.programs import eventually

pytestmark = pytest.mark.any_database


def gap_reasons(inbox):
    return " ".join(gap["reason"] for gap in inbox.records("watchbill.gap"))


def test_everything_saved_is_sent_with_each_turn_before_its_items_in_order(simulator, sdk, wb, inbox):
    simulator.behaviour.largest_page = 2
    session = simulator.service.sessions[run(wb.capture(sdk))]
    assert wb.flush()
    turns, items = {}, {}
    for envelope in inbox.envelopes:
        record = envelope["event"]
        if record.get("object") == "agent.session.turn":
            turns[record["id"]] = record
        for place, item in enumerate(record.get("data", []), envelope.get("listing", {}).get("offset", 0)):
            assert envelope["listing"]["turn_created_at"] == turns[item["turn_id"]]["created_at"]
            items[item["turn_id"], place] = item
    assert len(turns) == 3
    for id in turns:
        saved = [item for item in session.items if item["turn_id"] == id]
        assert [items[id, place] for place in range(len(saved))] == saved
    assert inbox.records("agent.session.subagent") == session.subagents
    assert inbox.records("agent.session.artifact") == session.artifacts
    assert len(inbox.records("agent.session.trace")) == 1
    assert session.evaluations[0] in [envelope["event"] for envelope in inbox.envelopes]


def test_usage_is_read_until_it_stops_changing(simulator, sdk, connect, inbox):
    simulator.behaviour.usage_delay, wb = 0.25, connect(settle_time=0.5)
    session = simulator.service.sessions[run(wb.capture(sdk))]
    assert wb.flush()
    assert inbox.usage() == true_usage(session)


def test_a_later_turn_does_not_read_the_earlier_ones_items_again(simulator, sdk, wb):
    id = run(wb.capture(sdk), "First")
    wb.flush()
    simulator.requests.clear()
    with sdk.beta.agents.sessions.stream(id, input="Second") as stream:
        stream.until_done()
    wb.flush()
    second = simulator.service.sessions[id].turns[1]["id"]
    assert {each.path.split("/")[-2] for each in simulator.requests if each.path.endswith("/items")} == {second}


def test_a_turn_that_is_never_streamed_is_polled_to_its_end(simulator, sdk, wb, inbox):
    id = wb.capture(sdk).beta.agents.sessions.create(**NEW, input=RESEARCH.request).id
    eventually(lambda: len(inbox.usage()) == 3)
    assert inbox.usage() == true_usage(simulator.service.sessions[id])


def test_a_stream_closed_mid_turn_leaves_a_gap_and_the_rest_is_read(simulator, sdk, wb, inbox):
    sessions = wb.capture(sdk).beta.agents.sessions
    with sessions.create(**NEW, input=REFUND.request, stream=True) as stream:
        session = next(event.session for event in stream if event.type == "agent.session.requires_action")
    (call,) = session.required_actions
    result = {"type": "agent.session.input.tool_result", "success": True, "output": "paid"}
    sessions.events.create(session.id, events=[result | {"turn_id": call.turn_id, "call_id": call.call_id}])
    eventually(inbox.usage)
    assert "closed before the turn ended" in gap_reasons(inbox)


def test_refused_traces_are_asked_for_once_and_are_no_gap(simulator, sdk, wb, inbox):
    simulator.behaviour.traces_enabled = False
    id = run(wb.capture(sdk))
    wb.flush()
    sdk.beta.agents.sessions.delete(id)
    assert wb.flush()
    assert [request.status for request in simulator.requests if request.path.endswith("/traces")] == [403]
    assert not gap_reasons(inbox)


def test_a_throttled_reading_waits_as_long_as_it_is_told(simulator, sdk, wb, inbox):
    simulator.behaviour.retry_after = 0.4
    with wb.capture(sdk).beta.agents.sessions.create(**NEW, input="Go", stream=True) as stream:
        simulator.behaviour.throttled_requests = 1
        list(stream)
    assert wb.flush()
    _, refused, again, *_ = simulator.requests
    assert (refused.status, again.at - refused.at >= 0.4) == (429, True)
    assert inbox.usage()


def test_a_revoked_openai_key_is_a_gap_that_does_not_quote_it(simulator, sdk, wb, inbox):
    with wb.capture(sdk).beta.agents.sessions.create(**NEW, input="Go", stream=True) as stream:
        simulator.behaviour.keys = set()
        list(stream)
    wb.flush()
    assert "OpenAI answered 401" in gap_reasons(inbox)
    assert API_KEY not in gap_reasons(inbox)


def test_usage_that_never_comes_is_given_up_as_a_gap(simulator, sdk, connect, inbox):
    simulator.behaviour.usage_delay, wb = 3600, connect(usage_wait=0.2)
    run(wb.capture(sdk), "Go")
    wb.flush()
    assert "stopped waiting" in gap_reasons(inbox)


def test_deletion_goes_ahead_when_its_wait_runs_out_and_leaves_one_gap(simulator, sdk, connect, inbox):
    simulator.behaviour.usage_delay, wb = 3600, connect(delete_wait=0.3)
    assert sdk.beta.agents.sessions.delete(run(wb.capture(sdk))).deleted
    assert wb.flush()
    assert len(inbox.records("watchbill.gap")) == 1


def test_deleting_an_unknown_session_fails_as_before_and_records_nothing(sdk, wb, inbox):
    with pytest.raises(openai.NotFoundError):
        wb.capture(sdk).beta.agents.sessions.delete("sess_unknown")
    assert wb.flush()
    assert not inbox.bodies


def test_usage_is_read_after_the_async_client_and_its_loop_have_gone(simulator, async_sdk, connect, inbox):
    simulator.behaviour.usage_delay, wb = 0.1, connect(settle_time=0.3)

    async def main():
        async with wb.capture(async_sdk()) as client:
            return await run_async(client)

    session = simulator.service.sessions[asyncio.run(main())]
    assert wb.flush()
    assert inbox.usage() == true_usage(session)


def test_the_applications_own_http_client_carries_the_readings_even_while_it_deletes(simulator, async_sdk, wb, inbox):
    carried = []

    async def note(request):
        carried.append(request)

    async def main():
        http = httpx2.AsyncClient(event_hooks={"request": [note]})
        async with async_sdk(http_client=http) as client, wb:
            await client.beta.agents.sessions.delete(await run_async(wb.capture(client)))

    asyncio.run(main())
    assert len(inbox.usage()) == 3
    assert len(carried) == len(simulator.requests)


def test_the_applications_own_http_client_is_not_bypassed_once_closed(simulator, wb, inbox):
    simulator.behaviour.usage_delay = 3600
    with openai.OpenAI(api_key=API_KEY, base_url=simulator.base_url, http_client=httpx2.Client()) as client:
        run(wb.capture(client), "Go")
    wb.flush()
    assert "closed its HTTP client" in gap_reasons(inbox)


@pytest.mark.parametrize(("oversize", "unpublished"), [({0}, set()), ({1, 2}, set()), ({2}, {1})])
def test_a_trace_that_is_too_large_is_a_gap_and_hides_no_other(simulator, sdk, wb, inbox, oversize, unpublished):
    simulator.behaviour.oversize_traces, simulator.behaviour.unpublished_traces = oversize, unpublished
    id = run(wb.capture(sdk), "First")
    for _ in range(3):
        with sdk.beta.agents.sessions.stream(id, input="Again") as stream:
            stream.until_done()
    assert wb.flush()
    turns = [turn["id"] for turn in simulator.service.sessions[id].turns]
    read = {turns.index(trace["id"]) for trace in inbox.records("agent.session.trace")}
    assert read == {0, 1, 2, 3} - oversize - unpublished
    assert [gap_reasons(inbox).count(turn) for turn in turns] == [place in oversize for place in range(4)]


def test_a_large_page_of_items_is_sent_an_item_at_a_time(simulator, sdk, wb, inbox, monkeypatch):
    monkeypatch.setattr("watchbill_client._saved_state.LARGEST_PAGE", 10)
    session = simulator.service.sessions[run(wb.capture(sdk), "Go")]
    assert wb.flush()
    sent = {each["listing"]["offset"]: each["event"]["data"] for each in inbox.envelopes if "listing" in each}
    assert sent == {place: [item] for place, item in enumerate(session.items)}
