"""Base64 holds the shape of a key by chance."""

import json
from base64 import b64encode, urlsafe_b64encode
from random import Random
from textwrap import fill

import pytest

from sessions.ingest.redaction import Redactor
from sessions.log.reading import read_entries
from tests.sessions.ingest.test_redaction import BODY, KEY, deltas, logged_text
from tests.support.captures import T0, at, item, session, store, turn

AWS, GOOGLE = "AK" + "IA" + "Q7ZX3M5TB2NV6RC4", "AI" + "za" + BODY + "abc"
NOISE = b64encode(Random(1).randbytes(300)).decode()
URL_SAFE = urlsafe_b64encode(Random(1).randbytes(300)).decode()
RAW = f"{NOISE}/{AWS}+{NOISE}+{GOOGLE}/{NOISE}AA=="
PNG = f"iVBORw0KGgoAAAANSUhEUgAA/{AWS}AAAAAElFTkSuQmCC"
MEDIA = {
    "generated image": {"type": "image_generation_call", "result": RAW},
    "partial image": {"partial_image_b64": RAW},
    "small image": {"result": PNG},
    "data URL": {"image_url": f"data:image/avif;base64,{NOISE[:30]}/{AWS}A"},
    "file": {"file_data": f"data:application/pdf;base64,{RAW}"},
    "skill": {"source": {"type": "base64", "media_type": "application/zip", "data": "UEsDB" + RAW}},
    "quiet speech": {"output": {"format": "pcm", "data": f"{'/' * 200}{AWS}{'/' * 200}"}},
    "MCP image": json.dumps({"content": [{"type": "image", "data": RAW}]}),
    "escaped slashes": json.dumps({"data": RAW}).replace("/", "\\/"),
    "wrapped lines": fill(RAW, 76),
    "wrapped lines in JSON": json.dumps(fill(RAW, 76)),
    "encrypted": {"encrypted_content": f"{URL_SAFE}_sk-{URL_SAFE}"},
    "encrypted in JSON": json.dumps({"encrypted_content": f"gAAAAA{URL_SAFE}_sk-{URL_SAFE}=="}),
}


@pytest.mark.parametrize("kind", MEDIA)
def test_media_is_stored_whole_and_raises_no_finding(project, kind):
    call = item("mcp_call", "m1", name="f", output=MEDIA[kind])
    stored = store(project, session(), turn(), call)
    assert (stored.items.get().content.source, stored.findings.count()) == (call, 0)


@pytest.mark.parametrize("key", [AWS, GOOGLE, KEY])
def test_a_real_key_is_masked_beside_media_and_in_a_field_named_like_it(project, key):
    beside = [f"{RAW} {key}", f"{RAW}{key}", f"{key} {RAW}", f"{NOISE}\n{key}\n{NOISE}", f"{key}/{NOISE}"]
    beside += [json.dumps(f"{NOISE}\n{key}/{NOISE}"), f"data:image/png;base64,{key}", f"Bearer {NOISE}/{key}"]
    texts = ["use+this+" * 30 + f"{key}+now", "0a1b2c3d/" * 30 + f"{key}/x", "/".join(["keys", *[key] * 20])]
    names = ("result", "partial_image_b64", "file_data", "data", "encrypted_content")
    for value in (*beside, *texts, f"{URL_SAFE[:200]}_{key}", *({name: key} for name in names)):
        redactor = Redactor(project)
        assert json.dumps(redactor.mask(value)).count(key) == json.dumps(value).count(RAW) * (key in RAW), value
        assert redactor.exposed


def test_a_projects_own_pattern_leaves_media_alone(project):
    project.secret_patterns = ["Q7ZX[0-9]"]
    assert Redactor(project).mask(f"{RAW} Q7ZX3").startswith(f"{RAW} [redacted own-pattern ")


@pytest.mark.parametrize("size", [7, 450])
def test_media_that_is_streamed_as_text_is_stored_whole(project, size):
    text = f"data:image/png;base64,{NOISE}/eyJ{RAW} and more"
    for record in deltas(*(text[start : start + size] for start in range(0, len(text), size))):
        stored = store(project, record)
    assert (logged_text(project), stored.findings.count()) == (text, 0)


def test_audio_deltas_are_stored_whole_unless_they_are_no_audio(project):
    pieces = [f"eyJ{NOISE}A", AWS + NOISE, RAW, f" {KEY} "]
    events = [{"type": "response.audio.delta", "sequence_number": n, "delta": each} for n, each in enumerate(pieces)]
    stored = store(project, *(at(T0, each) | {"response_id": "resp_1"} for each in events))
    *sound, last = (each.record.body["delta"] for each in read_entries(stored.stream) if "delta" in each.record.body)
    assert sound == pieces[:-1]
    assert last.startswith(" [redacted openai-key ")
