"""Put the chunks of a Chat Completions stream together into the completion that they amount to."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, sequence, text, whole_number

COMPLETION, CHUNK = "chat.completion", "chat.completion.chunk"
_TEXTS = ("content", "refusal", "reasoning", "reasoning_content", "arguments", "input", "transcript", "data")
_LABELS = ("id", "type", "role")
_PADDING = "obfuscation"


class Assembly:
    """`add` takes constant time for each fragment. `completion` reads them all, so ask for it once."""

    def __init__(self) -> None:
        self._fields: Json = {}
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)

    def add(self, chunk: Json) -> None:
        for name, value in chunk.items():
            # Some servers give each chunk a new id or time.
            if name not in ("choices", _PADDING) and not (name in ("id", "created") and self._fields.get(name)):
                _keep_latest(self._fields, name, value)
        for index, choice in choices_of(chunk):
            self._choices[index].add(choice)

    @property
    def completion(self) -> Json:
        choices = [{"index": index} | choice.whole() for index, choice in sorted(self._choices.items())]
        return self._fields | {"object": COMPLETION, "choices": choices}

    def has_finished(self, index: int) -> bool:
        return index in self._choices and bool(self._choices[index].fields.get("finish_reason"))

    @property
    def is_finished(self) -> bool:
        return bool(self._fields.get("error") or (self._choices and all(map(self.has_finished, self._choices))))


def choices_of(body: Json) -> list[tuple[int, Json]]:
    """Each with its index."""
    choices = enumerate(map(mapping, sequence(body.get("choices"))))
    return [(place if (index := whole_number(each.get("index"))) is None else index, each) for place, each in choices]


@dataclass
class _Call:
    index: int
    id: str = ""
    is_named: bool = False
    fragments: list[Json] = field(default_factory=list)


class _Choice:
    def __init__(self) -> None:
        self.fields: Json = {"finish_reason": None}
        self._deltas: list[Json] = []
        self._logprobs: list[Json] = []
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def add(self, choice: Json) -> None:
        for name, value in choice.items():
            if name not in ("index", "delta", "logprobs"):
                _keep_latest(self.fields, name, value)
        if logprobs := mapping(choice.get("logprobs")):
            self._logprobs.append(logprobs)
        delta = mapping(choice.get("delta"))
        self._deltas.append(_without(delta, "tool_calls"))
        for fragment in map(mapping, sequence(delta.get("tool_calls"))):
            self._add_fragment(fragment)

    def _add_fragment(self, fragment: Json) -> None:
        stated, id = whole_number(fragment.get("index")), text(fragment.get("id"))
        is_named = bool(mapping(fragment.get("function") or fragment.get("custom")).get("name"))
        index = stated if stated is not None else self._calls[-1].index if self._calls else 0
        call = self._by_index.get(index)
        # Some servers give every call the same index, or none. A second name then starts a second call.
        is_another = call and call.is_named and is_named and (id != call.id if id else stated is None)
        if call is None or is_another:
            call = self._by_index[index] = _Call(index)
            self._calls.append(call)
        call.id, call.is_named = call.id or id, call.is_named or is_named
        call.fragments.append(_without(fragment, "index"))

    def whole(self) -> Json:
        message = {"content": None} | _joined(self._deltas)
        message["role"] = message.get("role") or "assistant"
        if self._calls:
            message["tool_calls"] = [_whole_call(call) for call in sorted(self._calls, key=lambda call: call.index)]
        return self.fields | {"message": message} | ({"logprobs": _joined(self._logprobs)} if self._logprobs else {})


def _whole_call(call: _Call) -> Json:
    whole = _joined(call.fragments)
    return whole | {"type": whole.get("type") or ("custom" if whole.get("custom") else "function")}


def _keep_latest(fields: Json, name: str, value: Any) -> None:
    if value or name not in fields:
        fields[name] = value


def _without(fields: Json, left_out: str) -> Json:
    return {name: value for name, value in fields.items() if name != left_out}


def _joined(pieces: list[Json]) -> Json:
    by_name = defaultdict(list)
    for piece in pieces:
        for name, value in piece.items():
            by_name[name].append(value)
    return {name: _joined_values(name, values) for name, values in by_name.items()}


def _joined_values(name: str, given: list[Any]) -> Any:
    values = [each for each in given if each not in (None, "")]
    if not values:
        return "" if "" in given else None
    if all(isinstance(each, str) for each in values):
        # Some servers repeat a call's name, or a field of their own, in every chunk.
        is_repeated = name in _LABELS or (name not in _TEXTS and len(set(values)) == 1)
        return values[0] if is_repeated else "".join(values)
    if all(isinstance(each, dict) for each in values):
        return _joined(values)
    if any(isinstance(each, list) for each in values):
        return _joined_lists(values)
    return values[-1] if name not in _TEXTS or len(values) == 1 else values


def _joined_lists(values: list[Any]) -> list[Any]:
    """Content can come partly as text and partly as a list of parts."""
    parts: list[Any] = []
    for is_text, run in groupby(values, lambda each: isinstance(each, str)):
        if is_text:
            parts.append({"type": "text", "text": "".join(run)})
        else:
            parts += (part for each in run for part in (each if isinstance(each, list) else [each]))
    return parts
