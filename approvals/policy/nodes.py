"""Read YAML as nodes, so that an error can name its line and `no` stays a word. Shared with the configuration file."""

import json
import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import Any, NoReturn

import yaml
from yaml import Node, ScalarNode

from sessions.infrastructure.errors import Refused

_QUOTE_IT = "Put a value in quotes if it starts with * or !, or has a colon and a space in it."
_PASTED = {
    "```": "Remove the Markdown fence.",
    "\t": "Use spaces instead of tabs.",
    "\xa0": "Retype the spaces here, as one is a no-break space.",
}


def parse_yaml(source: str, noun: str) -> Node | None:
    try:
        return (loader := yaml.SafeLoader(source)).get_single_node()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Refused(f"Line {line}: this is not valid YAML ({error.problem}). {_advice(source, line)}") from None
    except yaml.reader.ReaderError as error:
        line = source.count("\n", 0, error.position) + 1
        raise Refused(f"Line {line}: there is a control character here.") from None
    except (ValueError, OverflowError):
        raise Refused(f"Line {loader.line + 1}: this escape is not a Unicode character.") from None
    except RecursionError:
        raise Refused(f"The {noun} is nested too deeply.") from None


def _advice(source: str, line: int) -> str:
    """Suggest a fix for a syntax error. YAML can notice a mistake a line or two after it."""
    for number, text in reversed(list(enumerate(source.splitlines(), 1))[max(0, line - 3) : line]):
        for mark, advice in _PASTED.items():
            if mark in text:
                return advice if number == line else f"See line {number}. {advice}"
    return _QUOTE_IT


def scalar_text(node: Node) -> str:
    # YAML takes a leading ! as a tag and drops it, which would turn a condition into its opposite.
    if (node.start_mark.buffer or "").startswith("!", node.start_mark.pointer):
        refuse(node, "put this value in quotes, because it starts with !")
    if not isinstance(node, ScalarNode):
        refuse(node, "expected a single value here")
    if not node.value.strip():
        refuse(node, "a value is missing here")
    if re.search("[\0\ud800-\udfff]", node.value):
        refuse(node, "this has an escape for a NUL or for half a character")
    return str(node.value.strip())


def refuse(node: Node, problem: str) -> NoReturn:
    raise Refused(f"Line {line_of(node)}: {problem}.")


Reader = Callable[[Node], Any]


def line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


def one_of(choices: Collection[str]) -> Reader:
    def read(node: Node) -> str:
        return (
            scalar_text(node)
            if scalar_text(node) in choices
            else refuse(node, f"this must be one of {', '.join(choices)}")
        )

    return read


def refuse_unknown(key: Node, shown_as: str, known: Collection[str]) -> NoReturn:
    """Refuse a mapping's key, and suggest the known one that is most like it."""
    likely = get_close_matches(scalar_text(key)[:40].lower(), known, 1) or known
    refuse(key, f"{shown_as} is not known here. Use {' or '.join(likely)}")


def require_keys(node: Node, found: Collection[str], required: Collection[str]) -> None:
    for name in required:
        if name not in found:
            refuse(node, f"`{name}` is missing")


def decode_file(content: bytes) -> str:
    """Return a file's text, whichever of UTF-8, UTF-16 and UTF-32 it was saved in."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Refused(f"Line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
