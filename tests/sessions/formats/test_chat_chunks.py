"""A stream's chunks put together."""

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from sessions.formats.chat_chunks import Assembly
from tests.support.chats import chunk, counts


def assembled(*chunks):
    assembly = Assembly()
    for each in chunks:
        assembly.add(each)
    return assembly.completion


def fragment(arguments, name=None, **fields):
    return chunk("a", {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]})


def calls_in(completion):
    made = completion["choices"][0]["message"]["tool_calls"]
    return [(each.get("id"), each["function"]["name"], each["function"]["arguments"]) for each in made]


def test_it_agrees_with_the_sdk():
    chunks = [
        chunk("a", {"role": "assistant", "content": "ha"}),
        chunk("a", {"role": "assistant", "refusal": "No"}, index=1),
        chunk("a", {"content": "ha"}),
        fragment("", "find", index=0, id="call_a", type="function"),
        fragment('{"b"', "pay", index=1, id="call_b", type="function"),
        fragment("{}", index=0),
        fragment(": 1}", index=1),
        chunk("a", {}, "tool_calls"),
        chunk("a", {}, "stop", index=1),
        chunk("a", usage=counts()),
    ]
    state = ChatCompletionStreamState()
    for each in chunks:
        state.handle_chunk(ChatCompletionChunk.model_validate(each))
    ours, theirs = ChatCompletion.model_validate(assembled(*chunks)), state.get_final_completion()
    assert calls_in(ours.model_dump()) == calls_in(theirs.model_dump())
    said = [[(c.message.content, c.message.refusal, c.finish_reason) for c in each.choices] for each in (ours, theirs)]
    assert (said[0], ours.usage) == (said[1], theirs.usage)


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([fragment("{", "pay", index=0, id="a"), fragment("}", "pay", index=0, id="a")], [("a", "pay", "{}")]),
        ([fragment("{", "pay", index=0, id="a"), fragment("}", index=0, id="b")], [("a", "pay", "{}")]),
        (
            [fragment("{}", "pay", index=0, id="a"), fragment("{}", "find", index=0, id="b")],
            [("a", "pay", "{}"), ("b", "find", "{}")],
        ),
        ([fragment("{", "pay"), fragment("}"), fragment("{}", "pay")], [(None, "pay", "{}")] * 2),
    ],
    ids=["a repeated name", "a changing id", "one index for all", "no index or id"],
)
def test_the_fragments_of_other_servers_make_the_right_calls(fragments, expected):
    assert calls_in(assembled(*fragments)) == expected


def test_unknown_fields_are_kept():
    chunks = [chunk("a", {"thought": each, "channel": "final", "sources": [each]}, provider="X") for each in "ab"]
    completion = assembled(*chunks)
    kept = {"role": "assistant", "content": None, "thought": "ab", "channel": "final", "sources": ["a", "b"]}
    assert (completion["provider"], completion["choices"][0]["message"]) == ("X", kept)
    assert completion["choices"][0]["finish_reason"] is None
