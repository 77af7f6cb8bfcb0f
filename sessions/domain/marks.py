"""What stands in a record where a secret was."""

import re

MARK = re.compile(r"\[redacted ([a-z-]+) ([0-9a-f]{8}|…)\]")
"""It names the kind of secret, and tells one secret from another. Three dots stand for a part of one."""


def without_tags(json_text: str) -> str:
    return MARK.sub("[redacted]", json_text)
