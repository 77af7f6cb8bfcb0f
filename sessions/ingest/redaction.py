"""Mask secrets in records before they are stored."""

import re
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac

from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, mapping, text
from sessions.formats.envelopes import Record
from sessions.ingest import secrets
from sessions.ingest.secrets import Span

MARK = re.compile(r"\[redacted ([a-z-]+) ([0-9a-f]{8}|…)\]")
"""It names the kind of secret, and tells one secret from another. Three dots stand for a part of one."""
TAIL_CHARACTERS = 200
MAX_TAILS = 16
_OPEN_AT_END = re.compile(r"\[redacted ([a-z-]+) …\]$")
_HEADERS = ("authorization", "proxy-authorization", "x-api-key")
_CIPHERTEXT = re.compile(r"gAAAAA[\w=-]+")
# The tree and the search for duplicates are built on these, so a project's pattern must not change them.
_STRUCTURAL = re.compile(
    r"id|type|object|status|role|(event|session|turn|item|call|request|subagent|response|previous_response)_id"
)
_FREE_FORM = ("arguments", "metadata")
"""Inside these, an `id` is the application's own."""


class Exposure(NamedTuple):
    kind: str
    secret: str
    item_id: str


class Redactor:
    """It remembers what it has masked, in memory only."""

    def __init__(self, project: Project) -> None:
        self.exposed: dict[str, Exposure] = {}
        """By mark."""
        self._own = secrets.OwnPatterns(tuple(project.secret_patterns)) if project.secret_patterns else None
        self._salt, self._item_id = f"watchbill.secret {project.uid}", ""

    def mask(self, value: Any, name: str = "", *, free_form: bool = True) -> Any:
        if isinstance(value, str):
            return self._mask_text(value, name, free_form)
        if isinstance(value, list):
            return [self.mask(each, name, free_form=free_form) for each in value]
        if not isinstance(value, dict):
            return value
        free_form |= name in _FREE_FORM
        masked = {
            self._mask_text(key, "id", free_form): self.mask(each, key, free_form=free_form)
            for key, each in value.items()
        }
        if (secret := text(value.get("value"))) and not MARK.fullmatch(secret):
            if name == "domain_secrets":
                masked["value"] = self._mark(secrets.DOMAIN_SECRET, secret)
            elif text(value.get("name")).lower() in _HEADERS:
                masked["value"] = self._mark(secrets.AUTHORIZATION, secret)
        return masked

    def unmask(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.unmask(key): self.unmask(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self.unmask, value))
        if not (self.exposed and isinstance(value, str)):
            return value
        return MARK.sub(lambda mark: self.exposed[mark[0]].secret if mark[0] in self.exposed else mark[0], value)

    def with_records_masked(self, records: list[Record]) -> list[Record]:
        """All but their deltas, which only make sense in sequence."""
        if not self._may_matter([each.body for each in records]):
            return records
        return [
            replace(each, body=self._mask_body(each.body)) if self._may_matter(each.body) else each for each in records
        ]

    def _mask_body(self, body: Json) -> Json:
        item_id = mapping(body.get("item")).get("id") or body.get("item_id") or ("turn_id" in body and body.get("id"))
        self._item_id = identifier(self.mask(item_id, "id", free_form=False))
        if any(_deltas(body)):
            return {**self.mask(body | {"delta": ""}, free_form=False), "delta": body["delta"]}
        return mapping(self.mask(body, free_form=False))

    def with_deltas_masked(self, records: list[Record], tails: dict[str, str]) -> list[Record]:
        """Read each delta with the text before it. `tails` carries that text from one batch to the next."""
        runs = defaultdict(list)
        # Copies, because a follower sends the same records again if this transaction fails.
        records = [
            replace(r, body=r.body | {"delta": copy(r.body["delta"])}) if "delta" in r.body else r for r in records
        ]
        for record in sorted(records, key=lambda each: each.at or 0):
            for key, holder, field in _deltas(record.body):
                runs[key].append((holder, field))
        for key, pieces in runs.items():
            self._item_id = key.partition(" ")[0]
            masked = self._mask_run(tail := tails.pop(key, ""), [_encode(holder[field]) for holder, field in pieces])
            for (holder, field), piece in zip(pieces, masked, strict=True):
                holder[field] = piece
            tails[key] = _decode(_encode(tail + "".join(masked))[-TAIL_CHARACTERS:], errors="ignore").replace("\0", " ")
        done = {
            identifier(mapping(r.body.get("item")).get("id"))
            for r in records
            if text(r.body.get("type")).endswith("item.done")
        }
        for key in {*list(tails)[:-MAX_TAILS], *(key for key in tails if key.partition(" ")[0] in done)}:
            del tails[key]
        return records

    def _may_matter(self, value: Any) -> bool:
        return bool(self._own) or secrets.may_hold_secrets(exact_json.dumps(value).encode())

    def _mask_text(self, value: str, name: str, free_form: bool) -> str:
        if name.lower() in _HEADERS and value.strip() and not MARK.fullmatch(value):
            return self._mark(secrets.AUTHORIZATION, value)
        if name == "encrypted_content" and _CIPHERTEXT.fullmatch(value):
            return value
        encoded, parts, position = _encode(value), [], 0
        for start, end, kind in self._find(
            encoded, self._own if free_form or not _STRUCTURAL.fullmatch(name) else None
        ):
            parts += [_decode(encoded[position:start]), self._mark(kind, _decode(encoded[start:end]))]
            position = end
        return "".join(parts) + _decode(encoded[position:]) if parts else value

    def _find(self, encoded: bytes, own: secrets.OwnPatterns | None) -> list[Span]:
        """A mark is not masked again, so that masking twice changes nothing."""
        spans = secrets.find_secrets(encoded, own)
        marks = (
            {at for found in re.finditer(MARK.pattern.encode(), encoded) for at in range(*found.span())}
            if spans
            else ()
        )
        return [
            span for span in spans if not (span.start in marks and span.end - 1 in marks and span.end - span.start < 60)
        ]

    def _mask_run(self, tail: str, pieces: list[bytes]) -> list[str]:
        before, run = _encode(tail), b"".join(pieces)
        whole = before + run
        spans = [span for span in self._find(whole, self._own) if span.end > len(before)]
        marks = {span: self._mark(span.kind, _decode(whole[span.start : span.end])) for span in spans}
        if left_open := _OPEN_AT_END.search(tail):
            rest = Span(len(before), len(before) + secrets.continuation(run, left_open[1]), left_open[1])
            # A block that has ended gets a closing space, so that the tail no longer reads as open.
            marks = {
                rest: " " * (rest.kind == secrets.PRIVATE_KEY and b"-----END" in run and run.endswith(b"KEY-----"))
            } | {span: mark for span, mark in marks.items() if span.end > rest.end}
        last = max(marks, default=Span(0, len(before), ""))
        closed = last.kind == secrets.PRIVATE_KEY and b"-----END" in whole[last.start :]
        if marks and last.end == len(whole) and marks[last].strip() and not closed:
            marks[last] = f"[redacted {last.kind} …]"
        elif last.end < len(whole) and (ending := secrets.unfinished_secret(whole)):
            marks[ending._replace(start=max(ending.start, last.end))] = f"[redacted {ending.kind} …]"
        return list(_cut(whole, [len(piece) for piece in pieces], sorted(marks.items())))

    def _mark(self, kind: str, secret: str) -> str:
        tag = salted_hmac(self._salt, _encode(secret), algorithm="sha256").hexdigest()[:8]
        self.exposed.setdefault(mark := f"[redacted {kind} {tag}]", Exposure(kind, secret, self._item_id))
        return mark


def without_tags(json_text: str) -> str:
    return MARK.sub("[redacted]", json_text)


def _cut(whole: bytes, lengths: list[int], marks: list[tuple[Span, str]]) -> Iterator[str]:
    """Cut the end of a text into pieces of these lengths. A mark goes in the piece where its secret ends."""
    position, waiting = len(whole) - sum(lengths), marks[::-1]
    for length in lengths:
        end, parts = position + length, []
        while waiting and waiting[-1][0].start <= end:
            span, mark = waiting[-1]
            parts.append(_decode(whole[position : max(position, span.start)]))
            position = max(position, min(span.end, end))
            if span.end > end:
                break
            parts.append(mark)
            waiting.pop()
        yield "".join(parts) + _decode(whole[position:end])
        position = end


def _deltas(body: Json) -> Iterator[tuple[str, Json, str]]:
    """Which text each piece belongs to, and where the record holds it."""
    if (delta := body.get("delta")) and isinstance(delta, str | dict):
        place = [body.get(name) for name in ("content_index", "summary_index", "command_index")]
        key = identifier(f"{identifier(body.get('item_id')) or body.get('output_index')} {place}")
        if isinstance(delta, str):
            yield key, body, "delta"
        elif all(name in ("stdout", "stderr") and isinstance(each, str | None) for name, each in delta.items()):
            yield from ((f"{key} {name}", delta, name) for name, each in delta.items() if each)


def _encode(value: str) -> bytes:
    return value.encode(errors="surrogatepass")


def _decode(value: bytes, errors: str = "surrogatepass") -> str:
    return value.decode(errors=errors)
