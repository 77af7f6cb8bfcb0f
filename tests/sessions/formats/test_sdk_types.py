"""Every type in the installed SDKs is either read, or listed as ignored with a reason."""

import inspect
from types import UnionType
from typing import Annotated, Union, get_args, get_origin

import pytest
from agents.tracing import span_data
from openai.types import beta, chat
from openai.types import responses as stable

from sessions.domain.facts import NoteObserved
from sessions.domain.notes import NoteKind
from sessions.domain.records import Record
from sessions.formats import agents_api, agents_sdk, chat_messages, openai_items, responses
from sessions.formats.registry import recognise
from tests.support.responses import response, said


def types_in(*unions):
    found = set()
    for union in unions:
        if get_origin(union) in (Annotated, Union, UnionType):
            found |= set(types_in(*get_args(union)[: 1 if get_origin(union) is Annotated else None]))
        else:
            kind = union.model_fields["type"].annotation
            found.add(get_args(get_args(kind)[0] if get_origin(kind) is Union else kind)[0])
    return sorted(found)


def notes_of_unknown_types(facts):
    return [fact for fact in facts if isinstance(fact, NoteObserved) and fact.kind == NoteKind.UNKNOWN]


ITEMS = types_in(
    *(stable.ResponseOutputItem, stable.ResponseInputItem, stable.ResponseItem),
    *(beta.BetaResponseOutputItem, beta.BetaResponseInputItem, beta.AgentSessionItem),
)
EVENTS = types_in(stable.ResponsesServerEvent, beta.BetaResponsesServerEvent, beta.BetaResponsesClientEvent)


def test_the_walk_finds_the_types():
    assert len(types_in(stable.ResponseOutputItem)) >= 37
    assert {"response.created", "response.steer.failed"} < set(EVENTS)


@pytest.mark.parametrize("kind", ITEMS)
def test_an_item_has_a_reader(kind):
    assert openai_items.read_step({"type": kind}).kind != "unknown"


@pytest.mark.parametrize("kind", EVENTS)
def test_a_responses_event_is_read_or_ignored_for_a_reason(kind):
    event = {"type": kind, "sequence_number": 1, "item_id": "msg_1", "input": "Hi"}
    event |= {"item": said("Hi")} if "output_item" in kind else {}
    event |= {"response": response("1")} if kind.removeprefix("response.") in (*responses.STATUSES, "created") else {}
    facts = list(responses.FORMAT.facts(Record(event, response_id="resp_1")))
    assert (recognise(event), notes_of_unknown_types(facts)) == (responses.FORMAT, [])
    assert facts or responses.IGNORED[kind.rpartition(".")[0]]


@pytest.mark.parametrize("kind", types_in(beta.AgentSessionEvent))
def test_an_agents_api_event_is_read_or_ignored_for_a_reason(kind):
    about = {name: {"id": "x"} for name in ("turn", "item", "subagent", "evaluation", "session")}
    facts = list(agents_api.FORMAT.facts(Record({"type": kind, "event_id": "e", "item_id": "x", **about})))
    assert notes_of_unknown_types(facts) == []
    assert facts or agents_api.IGNORED[kind.removeprefix("agent.session.")]


def test_every_kind_of_span_is_read_or_ignored_for_a_reason():
    classes = [
        each for _, each in inspect.getmembers(span_data, inspect.isclass) if span_data.SpanData in each.__bases__
    ]
    assert {each.type.fget(None) for each in classes} == {*agents_sdk.READERS, *agents_sdk.IGNORED}


@pytest.mark.parametrize("kind", types_in(chat.ChatCompletionMessageToolCallUnion))
def test_every_kind_of_call_in_a_chat_completion_is_read(kind):
    [item] = chat_messages.reply_items({"tool_calls": [{"type": kind, kind: {"name": "pay"}}]})
    assert openai_items.read_step(item).tool == "pay"


def test_a_new_type_is_noticed():
    event = Record({"type": "response.hologram.done", "sequence_number": 1}, response_id="resp_1")
    assert notes_of_unknown_types(responses.FORMAT.facts(event))
    assert openai_items.read_step({"type": "hologram_call"}).kind == "unknown"
