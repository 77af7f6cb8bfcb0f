"""The application sees what it saw without capture, and Watchbill is sent the same events."""

import asyncio
import gzip
import json
import re

import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.client.support import NEW, REFUND, RESEARCH, run
from watchbill_client import _listeners
from watchbill_client._sse import EventSplitter

HANDLERS = {"refund": lambda arguments: "paid"}
WAYS = [(opening, reading) for opening in ("create", "stream") for reading in ("iterate", "get_final_result")]
WAYS += [("stream", "until_done"), ("events", "iterate")]
MESSAGE = {"type": "agent.session.input.message", "input": RESEARCH.request}


def comparable(seen):
    """Without the ids and times that differ from one session to the next."""
    text = json.dumps([each if isinstance(each, str) else each.to_dict(warnings=False) for each in seen])
    return [type(each) for each in seen], re.sub(r"[0-9a-f]{24}|\d{10}", "", text)


def use(client, opening, reading):
    sessions, seen = client.beta.agents.sessions, []
    if opening == "create":
        stream = sessions.create(**NEW, input=RESEARCH.request, stream=True)
    elif opening == "stream":
        stream = sessions.stream(sessions.create(**NEW).id, input=REFUND.request, tool_handlers=HANDLERS)
    else:
        stream = sessions.events.stream(id := sessions.create(**NEW).id)
        sessions.events.create(id, events=[MESSAGE])
    with stream:
        if reading != "iterate":
            result = getattr(stream, reading)()
            return [result.output_text] if result else []
        for event in stream:
            seen.append(event)
            if event.type == "agent.session.idle":
                break
    return seen


async def use_async(client, opening, reading):
    sessions, seen = client.beta.agents.sessions, []
    if opening == "create":
        stream = await sessions.create(**NEW, input=RESEARCH.request, stream=True)
    elif opening == "stream":
        stream = sessions.stream((await sessions.create(**NEW)).id, input=REFUND.request, tool_handlers=HANDLERS)
    else:
        stream = await sessions.events.stream(id := (await sessions.create(**NEW)).id)
        await sessions.events.create(id, events=[MESSAGE])
    async with client, stream:
        if reading != "iterate":
            result = await getattr(stream, reading)()
            return [result.output_text] if result else []
        async for event in stream:
            seen.append(event)
            if event.type == "agent.session.idle":
                break
    return seen


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize(("opening", "reading"), WAYS)
def test_the_application_sees_the_same_with_capture_on(sdk, async_sdk, wb, inbox, mode, opening, reading):
    def play(wrap):
        if mode == "sync":
            return use(wrap(sdk), opening, reading)
        return asyncio.run(use_async(wrap(async_sdk()), opening, reading))

    without, seen = play(lambda client: client), play(wb.capture)
    assert comparable(seen) == comparable(without)
    assert wb.flush()
    sent = [envelope["event"]["event_id"] for envelope in inbox.envelopes if "event_id" in envelope["event"]]
    assert reading != "iterate" or sent == [event.event_id for event in seen]
    assert len(inbox.records("agent.session.turn.completed")) == 1
    assert inbox.usage()
    assert not inbox.records("watchbill.gap")


def test_a_copy_is_captured_and_read_with_its_own_key(simulator, sdk, wb, inbox):
    simulator.behaviour.keys = {"sk-other"}
    run(wb.capture(sdk).with_options(api_key="sk-other"))
    assert wb.flush()
    assert inbox.usage()
    assert {request.key for request in simulator.requests} == {"sk-other"}
    assert b"sk-other" not in b"".join(inbox.bodies)


def test_capturing_a_client_twice_records_it_once(sdk, wb, inbox):
    assert wb.capture(wb.capture(sdk)) is sdk
    run(sdk)
    wb.flush()
    assert len(inbox.records("agent.session.created")) == 1


def test_sessions_in_plain_replies_are_recorded_without_further_reading(simulator, sdk, wb, inbox):
    sessions = wb.capture(sdk).beta.agents.sessions
    id = sessions.create(**NEW).id
    assert sessions.with_raw_response.retrieve(id).parse().id == id
    sessions.list()
    wb.flush()
    assert [session["id"] for session in inbox.records("agent.session")] == [id, id]
    assert len(simulator.requests) == 3


def test_a_compressed_stream_arrives_with_its_exact_digits(wb, inbox):
    event = '{"type": "agent.session.new", "event_id": "e",\ndata: "n": 0.10000000000000000001, "t": "a\u2028b"}'
    body = gzip.compress(f":\n\ndata: {event}\n\n".encode())
    headers = {"content-type": "text/event-stream", "content-encoding": "gzip"}

    def answer(request):
        if request.url.path.endswith("/events"):
            return httpx2.Response(200, headers=headers, content=(bytes([byte]) for byte in body))
        return httpx2.Response(404)

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    client = wb.capture(openai.OpenAI(api_key="sk-test", base_url="http://127.0.0.1:9/v1", http_client=http))
    assert [each.t for each in client.beta.agents.sessions.events.stream("sess_1")] == ["a\u2028b"]
    wb.flush()
    assert event.replace("\ndata:", "").encode() in inbox.bodies[0]


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(0, 60)))
def test_events_split_the_same_wherever_the_chunks_are_cut(ending, cuts):
    stream = ":\n\nevent: a\ndata: 1\ndata:\u2028\n\ndata: 2\n\ndata: cut".encode().replace(b"\n", ending)
    edges, splitter = [0, *sorted(cuts), None], EventSplitter()
    events = [data for n in range(len(edges) - 1) for data in splitter.feed(stream[edges[n] : edges[n + 1]])]
    assert events == ["1\n\u2028".encode(), b"2"]


def test_a_fault_in_capture_is_logged_and_never_reaches_the_application(sdk, wb, monkeypatch, caplog):
    monkeypatch.setattr(_listeners, "envelope", None)
    assert use(wb.capture(sdk), "create", "get_final_result") == ["Done."]
    assert "capture failed" in caplog.text


def test_the_sdk_works_on_after_watchbill_is_closed(sdk, wb, inbox):
    wb.capture(sdk)
    wb.close()
    assert sdk.beta.agents.sessions.delete(run(sdk)).deleted
    assert not inbox.bodies
