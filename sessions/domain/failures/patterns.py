"""A failure's pattern is its message with the parts that vary taken out. Equal patterns have one cause.

A group is known by its pattern, so a change here makes new groups, which start out unresolved.
"""

import re
from typing import NamedTuple

from sessions.domain.lenient import digest, label

MAX_MESSAGE_LENGTH = 1000
"""The rules see no more than this, which bounds their work."""
MAX_PATTERN_LENGTH = 240


class Rule(NamedTuple):
    name: str
    matches: str
    keeps: bool = False
    """What it matches tells causes apart, though a later rule would take it out."""


_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = (
    r"\d{4}[-/]\d\d[-/]\d\d|\d\d?/\d\d?/\d{4}"
    rf"|(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?(?:\d\d? {_MONTH}|{_MONTH} \d\d?(?:st|nd|rd|th)?\b)(?:,? \d{{4}})?"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?:Z| ?[+-]\d\d:?\d\d| UTC| GMT)?"
_NUMBER = r"\d++(?:[.,]\d++)*+"
_UNIT = r"(?:[nuµm]?s|(?:milli)?seconds?|secs?|m|min(?:ute)?s?|h|hours?|days?)"
_SEGMENT = r"[\w.@%+~-]"
_EXTENSIONS = "py|[jt]sx?|jsonl?|ya?ml|toml|md|txt|csv|log|sh|go|rs|java|rb|cpp|html|css|pdf|png|jpe?g|xlsx?|docx?|zip"

# At each place in a message, the first rule that matches there wins.
RULES = (
    Rule("url", r"\b[a-z][a-z0-9+]{1,20}://[^\s'\"<>]*[^\s'\"<>.,;:)\]]"),
    Rule("email", r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++"),
    Rule("uuid", r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b"),
    Rule("time", rf"\b(?:(?:{_DAY})(?:[T ]{_CLOCK})?|{_CLOCK})(?![\w:]\w)"),
    Rule(
        "address",
        r"(?:\b\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f]*:[0-9a-f:]+\])(?::\d+)?"
        r"|(?<![\w:])(?:(?:[0-9a-f]{1,4}:){7}|(?:[0-9a-f]{1,4}:){1,6}:(?:[0-9a-f]{1,4}:){0,5}|::)[0-9a-f]{1,4}\b",
    ),
    Rule("media_type", r"\b(?:application|text|image)/[a-z+-]+\b(?![./])|\bHTTP/\d(?:\.\d)?(?: \d{3}\b)?", keeps=True),
    Rule(
        "path",
        rf"(?<![\w.@%+~/\\-])(?:[A-Za-z]:(?:\\++{_SEGMENT}++)++|(?:~|\.\.?)?(?:/{_SEGMENT}++)++/?"
        rf"|{_SEGMENT}++(?:/{_SEGMENT}++){{2,}}+|(?:{_SEGMENT}++/)?[\w.-]+\.(?:{_EXTENSIONS})\b|{_SEGMENT}++/[\w-]++\.\w++)"
        r"(?:\?[\w=&%+-]++)?(?::\d++){0,2}",
    ),
    Rule("duration", rf"\b(?:{_NUMBER} ?{_UNIT})+\b"),
    Rule("size", rf"\b{_NUMBER} ?(?:[kKMGT]i?B|bytes?)\b"),
    Rule(
        "status",
        r"(?i:\b(?:(?:HTTP|HTTP error|status|status.code|error code|returned)\W{1,3}[45]\d\d"
        r"|(?:exit|exited with) (?:code|status) -?\d{1,3}|errno \d{1,3}))\b(?![.,]\d| (?:rows|results|items))",
        keeps=True,
    ),
    Rule(
        "name", r"\b(?:gpt-[\w.-]*\w|(?i:utf-?\d+|sha-?\d+|base64|python3|ipv[46]|s3)|TS\d{4}|E\d{3,4})\b", keeps=True
    ),
    Rule("number", rf"(?<![\w.])-?{_NUMBER}(?![\w-]*[^\W\d])(?:-\d++)*+"),
    Rule(
        "id",
        r"(?<![\w-])(?:(?=[\w-]*\d)\w++(?:-\w++)*+|[a-z]{2,8}[_-](?=\w*[A-Z])[A-Za-z]{12,}\b|[a-f]{8,}\b)",
    ),
)
_ANY_RULE = re.compile("|".join(f"(?P<{rule.name}>{rule.matches})" for rule in RULES))
_MARKS = {rule.name: "<id>" if rule.name == "uuid" else f"<{rule.name}>" for rule in RULES if not rule.keeps}
_LIST = re.compile(r"(['\"]?<\w+>['\"]?)(?:,? \1)+")


def pattern_of(message: str) -> str:
    marked = _ANY_RULE.sub(
        lambda found: _MARKS.get(found.lastgroup or "", found[0]), label(message, MAX_MESSAGE_LENGTH)
    )
    return label(_LIST.sub(r"\1", marked), MAX_PATTERN_LENGTH)


def group_of(tool: str, pattern: str) -> str:
    """A random id can happen to be all digits, so ids and numbers count as the same."""
    return digest(f"{tool}\n{pattern.replace('<id>', '<number>')}").hex()[:16]
