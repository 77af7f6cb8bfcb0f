"""What an application or a follower reports beside OpenAI's own records: gaps, checks of the work, and fees."""

import re
from collections.abc import Iterator

from sessions.domain.exact_json import Json
from sessions.domain.facts import Fact, NoteKind, NoteSeen
from sessions.domain.lenient import identifier, label, text, whole_number
from sessions.domain.times import from_epoch

GAP, CHECK, CHARGE = TYPES = ("watchbill.gap", "watchbill.check", "watchbill.charge")
AMOUNT = re.compile(r"[0-9]{1,6}(\.[0-9]{1,12})?")


def objection(report: Json) -> str | None:
    if not text(report.get("event_id")):
        return "A report needs an `event_id`, so that sending it twice counts once."
    if report["type"] == CHECK and not isinstance(report.get("passed"), bool):
        return "A check's `passed` must be true or false."
    if report["type"] == CHARGE and not AMOUNT.fullmatch(text(report.get("amount"))):
        return 'A charge\'s `amount` must be a decimal string in USD, such as "0.25", under a million.'
    return None


def read_facts(report: Json) -> Iterator[Fact]:
    key, about = identifier(report["event_id"]), {"turn_id": report.get("task_id"), "name": label(report.get("name"))}
    if report["type"] == CHECK:
        fields = {"passed": report["passed"], "detail": label(report.get("detail"), 1000)}
        yield NoteSeen(key, about | fields, kind=NoteKind.CHECK)
    elif report["type"] == CHARGE:
        yield NoteSeen(key, about | {"amount": report["amount"]}, kind=NoteKind.FEE)
    else:
        span = {name: from_epoch(report.get(name)) for name in ("from", "to")}
        fields = {"reason": label(report.get("reason"), 500), "dropped": whole_number(report.get("dropped"))}
        yield NoteSeen(key, span | fields, kind=NoteKind.GAP)
