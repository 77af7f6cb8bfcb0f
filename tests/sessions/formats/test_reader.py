import gzip
import json
from io import BufferedReader, BytesIO

import pytest

from sessions.domain import exact_json, limits
from sessions.formats.reader import Found, Refusal, read_objects

RECORDS = [
    {"type": "a", "text": 'café 東京 😀 "}{" \u2028', "parts": [{"n": 1}, {"n": 2}]},
    {"type": "b"},
    {"type": "c"},
]
COMPACT = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
PRETTY = [json.dumps(record, indent=2) for record in RECORDS]
EVENTS = "".join(f"event: x\ndata: {line}\n\n" for line in COMPACT)
FORMS = {
    "lines": "\n".join(COMPACT) + "\n",
    "lines with blanks and no last newline": "\n" + "\n\n".join(COMPACT),
    "array": json.dumps(RECORDS),
    "pretty array": json.dumps(RECORDS, indent=2),
    "unindented array": json.dumps(RECORDS, indent=0),
    "array with cuddled braces": "[ " + ", ".join(PRETTY) + " ]",
    "jq": "\n".join(PRETTY),
    "jq --seq": "".join(f"\x1e{each}\n" for each in PRETTY),
    "jq --join-output": "".join(COMPACT),
    "events": EVENTS,
    "events with keep-alives": f":\n\n: ping\nretry: 5\nid: 1\n{EVENTS}:\n\ndata: [DONE]\n\n",
    "events without a space": EVENTS.replace("data: ", "data:"),
    "events stripped of their field": "\n".join([*COMPACT, "[DONE]"]),
    "multi-line data": "".join("data: " + each.replace("\n", "\ndata: ") + "\n\n" for each in PRETTY),
    "data broken before an object": EVENTS.replace('"parts": [', '"parts": [\ndata: '),
    "curl -i": f"HTTP/1.1 100 Continue\n\nHTTP/2 200 \ncontent-type: text/event-stream\nx-id: {{1}}\n\n{EVENTS}",
}
SAVED = {
    "utf-8": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian, gzipped": lambda text: gzip.compress(("\ufeff" + text).encode("utf-16-be")),
}


def read(capture):
    results = list(read_objects(BufferedReader(BytesIO(capture.encode() if isinstance(capture, str) else capture))))
    return [r.value for r in results if isinstance(r, Found)], [r for r in results if isinstance(r, Refusal)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records_however_it_was_saved(form):
    assert {name: read(save(FORMS[form])) for name, save in SAVED.items()} == dict.fromkeys(SAVED, (RECORDS, []))


def test_files_joined_end_to_end_are_read_whole():
    assert read(SAVED["notepad"](FORMS["lines"]) * 2) == (RECORDS * 2, [])
    assert read(SAVED["gzip"](EVENTS) * 2) == (RECORDS * 2, [])


def test_a_page_with_one_element_a_line_is_one_object():
    page = '{"object": "list", "data": [\n' + ",\n".join(COMPACT) + "\n]}\n"
    assert read(page) == ([{"object": "list", "data": RECORDS}], [])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"type": "x", "text": "cut', "cut off"),
        (b'{"type": "x", "parts": [', "cut off"),
        (b'{"type": "x", "item":', "cut off"),
        (b"{'type': 'x'}", "column 2"),
        (b'{"n": nan}', "nan"),
        (b'{"n": ' + b"9" * 5000 + b"}", "number"),
        (b"curl: (18) transfer closed", "curl: (18)"),
        (b"[INFO] started", "INFO"),
        (b'{"text": "caf\xe9"}', "UTF-8"),
        (b'{"a":' * 201 + b"1" + b"}" * 201, "200 levels"),
        (b'{"a":' * 50_000, "200 levels"),
    ],
    ids=range(11),
)
def test_a_bad_line_is_named_with_its_cause_and_the_rest_are_read(bad, cause):
    values, (refusal,) = read(b'{"n": 1}\n' + bad + b'\n{"n": 3}\n')
    assert (values, refusal.line) == ([{"n": 1}, {"n": 3}], 2)
    assert cause in refusal.reason


@pytest.mark.parametrize("bad", ["NaN", "-Infinity", '{"n": oops, "m": {"s": "}"}}', "null", '"text"', "-1.5"])
def test_a_bad_element_of_a_one_line_array_costs_no_other(bad):
    values, refusals = read(f'[{{"n": 1}}, {bad}, {{"n": 3}}, {bad}]')
    assert (values, len(refusals)) == ([{"n": 1}, {"n": 3}], 2)


def test_damage_in_a_long_line_is_named_by_its_column():
    line = '[{"n": x}, {"n": 2}, {"n": y}]'
    columns = [refusal.reason.split()[4] for refusal in read(line)[1]]
    assert columns == [f"{line.index(letter) + 1}:" for letter in "xy"]


@pytest.mark.parametrize("form", ["pretty array", "array with cuddled braces", "jq", "multi-line data"])
def test_damage_in_a_pretty_record_is_named_by_its_own_line(form):
    text = FORMS[form].replace('"b"', "b")
    values, (refusal,) = read(text)
    assert values == [RECORDS[0], RECORDS[2]]
    assert text.split("\n")[refusal.line - 1].endswith(": b")


def test_damage_that_hides_later_records_says_so():
    values, refusals = read('{"n": 1} oops {"n": 2}')
    assert values == [{"n": 1}]
    assert "was not read" in refusals[0].reason


def test_an_array_that_is_never_closed_is_reported():
    values, (refusal,) = read("[\n" + ",\n".join(COMPACT))
    assert values == RECORDS
    assert "never closed" in refusal.reason


def test_a_cut_off_gzip_file_gives_the_records_before_the_cut():
    values, (refusal,) = read(gzip.compress(FORMS["lines"].encode())[:-8])
    assert values == RECORDS
    assert "gzip" in refusal.reason


@pytest.mark.parametrize("separator", [",", "\n"])
def test_the_text_decoded_grows_only_with_the_capture_however_many_refusals(separator, monkeypatch):
    searched, describe = [], json.JSONDecodeError.__init__
    monkeypatch.setattr(
        json.JSONDecodeError,
        "__init__",
        lambda self, *cause: (searched.append(len(cause[1])), describe(self, *cause))[1],
    )
    capture = separator.join(['{"n": 1}', '{"n": x}'] * 2000)
    values, refusals = read(capture)
    assert len(values) == len(refusals) == 2000
    assert sum(searched) < 3 * len(capture)


def test_a_record_past_the_limit_is_refused_by_its_bytes_and_the_next_is_read(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    values, (refusal,) = read('{"text": "' + "東" * 40 + '"}\n{"n": 2}')
    assert (values, refusal.line, refusal.past_limit) == ([{"n": 2}], 1, True)


@pytest.mark.parametrize("indent", [None, 1])
def test_reading_stops_early_at_one_value_past_the_limit(indent, monkeypatch):
    monkeypatch.setattr(limits, "JSON_VALUE_BYTES", 1000)
    source = BytesIO(json.dumps({"data": ["word"] * 100_000}, indent=indent).encode())
    capture = BufferedReader(source)
    (refusal,) = read_objects(capture)
    assert refusal.past_limit
    assert source.tell() < len(source.getvalue()) / 2


def test_a_line_based_file_has_no_size_limit(monkeypatch):
    monkeypatch.setattr(limits, "JSON_VALUE_BYTES", 1000)
    assert read(EVENTS * 100) == (RECORDS * 100, [])


def test_numbers_keep_their_digits():
    source = '{"account":107505301260286111,"big":123456789012345678901234567890,"price":1.10,"tiny":1e-400}'
    assert exact_json.dumps(read(source)[0][0]) == source


def test_equal_numbers_compare_equal_and_neighbours_do_not():
    def canonical(source):
        return exact_json.canonical(exact_json.loads(source))

    assert canonical('{"a": 3, "b": 100}') == canonical('{"b": 1e2, "a": 3.0}')
    assert canonical("1" + "0" * 40) != canonical("1" + "0" * 39 + "1")


@pytest.mark.parametrize("wrap", [lambda page: page, lambda page: {"at": 1, "event": page}], ids=["bare", "envelope"])
def test_the_limit_is_on_each_element_of_a_list_page(wrap, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    small = [{"text": "東" * 25, "n": n} for n in range(3)]
    page = wrap({"object": "list", "data": small})
    assert read(json.dumps(page)) == ([page], [])
    values, (refusal,) = read(json.dumps(wrap({"object": "list", "data": [small[0], {"text": "x" * 99}, *small[1:]]})))
    assert (values, refusal.reason[:20], refusal.past_limit) == ([page], "Record 2 of the list", True)


def test_an_event_that_holds_a_list_is_one_record(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    values, (refusal,) = read(json.dumps({"type": "agent.session.new", "data": {"object": "list", "data": [{}] * 99}}))
    assert (values, refusal.past_limit) == ([], True)
