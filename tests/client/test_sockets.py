"""Capturing WebSocket mode. A loopback server plays the simulator's responses in the order that a test chooses."""

import asyncio
import json
import threading
from contextlib import suppress
from itertools import chain, zip_longest

import agents
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from dashboard.demo.simulator.response_events import events_of
from tests.client.test_responses import ASK, sent

CREATE = {"type": "response.create", **ASK}


@pytest.fixture
def service():
    """service(play) is the address of a server that sends what `play(receive)` yields."""
    servers = []

    def start(play):
        def handle(socket):
            with suppress(ConnectionClosed):
                for event in play(lambda: json.loads(socket.recv())):
                    socket.send(json.dumps(event))

        servers.append(serve(handle, "127.0.0.1", 0))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"ws://127.0.0.1:{servers[-1].socket.getsockname()[1]}/v1"

    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture
def respond(simulator):
    def respond(request, **fields):
        lane = {"stream_id": request["stream_id"]} if "stream_id" in request else {}
        events = events_of(simulator.responses.create(request) | fields)
        events.insert(2, {"type": "keepalive"})
        return [event | lane | {"sequence_number": number} for number, event in enumerate(events)]

    return respond


@pytest.fixture(params=["sync", "async", "beta"])
def talk(request, wb, sdk, async_sdk, service):
    """talk(play, *messages) sends the messages through a copy of a captured client, and reads to the end."""

    async def talk_async(url, messages):
        client = wb.capture(async_sdk())
        async with client, client.with_options(websocket_base_url=url).responses.connect() as connection:
            for message in messages:
                await connection.send(message)
            return [event async for event in connection]

    def talk(play, *messages):
        if request.param == "async":
            return asyncio.run(talk_async(service(play), messages))
        client = wb.capture(sdk).with_options(websocket_base_url=service(play))
        with (client.beta if request.param == "beta" else client).responses.connect() as connection:
            for message in messages:
                connection.send(message)
            return list(connection)

    return talk


def by_response(wb, inbox):
    found = {}
    for each in sent(wb, inbox):
        found.setdefault(each.get("response_id"), []).append(each["event"])
    return list(found.values())


def test_interleaved_lanes_are_recorded_as_their_own_responses(talk, respond, wb, inbox):
    requests, streams = [CREATE | {"stream_id": "a", "input": "One"}, CREATE], []

    def play(receive):
        streams.extend([respond(receive(), id="resp_" + "a" * 395), respond(receive())])
        return chain.from_iterable(zip_longest(*streams))

    talk(play, *requests)
    assert [(first["request"], rest) for first, *rest in by_response(wb, inbox)] == [
        *zip(requests, streams, strict=True)
    ]
    assert not any("session_id" in each for each in inbox.envelopes)


def test_a_refused_request_is_not_taken_for_the_next_responses(talk, respond, wb, inbox):
    def play(receive):
        receive()
        yield {"type": "error", "status": 400, "error": {"type": "invalid_request_error", "message": "No."}}
        yield from respond(receive())

    talk(play, CREATE | {"input": "Refused"}, CREATE)
    assert [events[0]["request"] for events in by_response(wb, inbox)] == [CREATE]


@pytest.mark.parametrize("waits", [False, True])
def test_steering_is_the_input_of_the_successor(talk, respond, wb, inbox, waits):
    output = {"type": "function_call_output", "call_id": "call_1", "output": "Found."}
    steer = {"type": "response.steer", "previous_response_id": "resp_1", "input": "Shorter"}
    last = CREATE | ({"previous_response_id": "resp_1", "input": [output]} if waits else {})

    def play(receive):
        *begun, ended = respond(receive(), id="resp_1")
        assert [receive(), receive()] == [steer, last]
        accepted = {"type": "response.steer.accepted", "steer": {"id": "st_1", "previous_response_id": "resp_1"}}
        yield from [*begun, accepted | {"sequence_number": 99}, ended]
        yield from respond(ASK, previous_response_id="resp_1")
        yield from [] if waits else respond(last)

    talk(play, CREATE, steer, last)
    first, *later = by_response(wb, inbox)
    said = {"role": "user", "content": "Shorter"}
    assert first[-2]["type"] == "response.steer.accepted"
    assert [each[0]["request"]["input"] for each in later] == ([[said, output]] if waits else [[said], "Hello"])


def test_a_socket_that_closes_early_leaves_a_gap_for_each_request(talk, respond, wb, inbox):
    with wb.session("ticket-7"):
        talk(lambda receive: respond([receive(), receive()][0])[:3], CREATE, CREATE)
    assert {each["session_id"] for each in sent(wb, inbox)} == {"ticket-7"}
    assert len(inbox.records("watchbill.gap")) == 2


def test_a_client_that_is_not_captured_is_left_alone(wb, sdk, async_sdk, service, respond, inbox):
    wb.capture(async_sdk())
    url = service(lambda receive: respond(receive()))
    with sdk.with_options(websocket_base_url=url).responses.connect() as connection:
        connection.send(CREATE)
        assert list(connection)[-1].type == "response.completed"
    assert sent(wb, inbox) == []


def test_the_agents_sdks_websocket_model_is_reported_once_by_its_trace(wb, async_sdk, service, respond, inbox):
    async def run():
        async with wb.capture(async_sdk(websocket_base_url=service(lambda receive: respond(receive())))) as client:
            model = agents.OpenAIResponsesWSModel("gpt-6-sol", client)
            await agents.Runner.run(agents.Agent("Clerk", model=model), "Hello")
            await model.close()

    agents.set_trace_processors([wb.tracing_processor()])
    try:
        asyncio.run(run())
    finally:
        agents.set_trace_processors([])
    assert {each["event"].get("object") for each in sent(wb, inbox)} == {"trace", "trace.span"}
    assert [span["span_data"].get("model") for span in inbox.records("trace.span")].count("gpt-6-sol") == 1
