from typing import get_args

import pytest
from openai.types.beta.agent_session_item import AgentSessionItem

from sessions.domain.facts import Stage
from sessions.domain.merging import ItemPart, merge_item
from sessions.domain.searchable import text_of_step
from sessions.domain.steps import Outcome
from sessions.formats.openai_common import observed_item
from sessions.formats.openai_items import read_step
from tests.support.captures import command, item

SDK_ITEMS = {
    get_args(each.model_fields["type"].annotation)[0]: each for each in get_args(get_args(AgentSessionItem)[0])
}


@pytest.mark.parametrize("kind", SDK_ITEMS)
def test_every_item_type_in_the_sdk_has_a_reader_that_takes_any_field_values(kind):
    for wrong in (None, 7, "text", [None, {"text": 1}, {"image_url": []}], {"type": []}):
        step = read_step(dict.fromkeys(SDK_ITEMS[kind].model_fields, wrong) | {"type": kind})
        assert step.kind != "unknown"
        assert all(isinstance(text, str) for text in (step.title, text_of_step(step)))


def test_an_unknown_item_is_shown_as_it_arrived():
    step = read_step(item("hologram_call", "i1", colour="teal"))
    assert (step.kind, step.title) == ("unknown", "hologram_call")
    assert '"colour": "teal"' in step.blocks[-1].text


@pytest.mark.parametrize(
    ("exit_code", "outcome"), [(0, Outcome.OK), ("0", Outcome.OK), (None, Outcome.OK), (-9, Outcome.FAILED)]
)
def test_a_command_fails_by_its_exit_code(exit_code, outcome):
    assert (
        merge_item([ItemPart((), 0, observed_item("c1", command("c1", exit_code=exit_code), Stage.FINAL))]).outcome
        == outcome
    )


def test_an_image_at_an_address_is_never_shown_as_an_image():
    step = read_step(item("message", "m1", content=[{"type": "input_image", "image_url": "https://example.com/a.png"}]))
    assert [block.style for block in step.shown_blocks] == ["output"]
