"""The names under which the estimate and the bill are set side by side."""

from dashboard.costs.billing.models import BilledLine
from sessions.domain.price_lists import listed_name
from sessions.domain.prices import ChargeKind, Meter

Key = tuple[str, str]
"""A model and a kind of token, or no model and the name of anything else."""

CACHE_WRITES, INPUT, OUTPUT = "cache writes", "input", "output"
CONTAINERS, WEB_SEARCH, FILE_SEARCH = ("", "Containers"), ("", "Web search"), ("", "File search")
NOT_ITEMISED = ("", "Not itemised")
# OpenAI does not document its line items' names, so they are told apart by their words. The first match decides.
_TOOLS = {"web search": WEB_SEARCH, "file search": FILE_SEARCH}
_TOOLS |= dict.fromkeys(("container", "sandbox", "code interpreter", "hosted shell"), CONTAINERS)
_TOKENS = {
    "cache write": CACHE_WRITES,
    "cached": "cached input",
    "cache read": "cached input",
    "input": INPUT,
    "output": OUTPUT,
}


def name_of(key: Key) -> str:
    return ", ".join(filter(None, key))


def billed_as(line: BilledLine) -> Key:
    model, comma, rest = line.line_item.partition(",")
    if tool := next((key for word, key in _TOOLS.items() if word in _words(line.line_item)), None):
        return tool
    if (tokens := _kind_of_token(line.token_type or rest)) and (line.model or comma):
        return listed_name(line.model or model.strip()), tokens
    return ("", line.line_item) if line.line_item else NOT_ITEMISED


def charged_as(kind: str, subject: str, meter: str) -> Key:
    if kind == ChargeKind.CONTAINER:
        return CONTAINERS
    if meter == Meter.CALL:
        return "", _words(subject.removesuffix("_preview")).capitalize()
    return listed_name(subject) if subject else "Unknown model", _kind_of_token(meter)


def _kind_of_token(text: str) -> str:
    return next((name for word, name in _TOKENS.items() if word in _words(text)), "")


def _words(text: str) -> str:
    return text.lower().replace("_", " ")
