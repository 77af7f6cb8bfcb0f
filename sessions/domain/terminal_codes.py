"""The codes with which programs colour their output."""

import re

# Colours and cursor movements, the choice of a character set that follows a reset, and the links that compilers write.
_CODE = re.compile(r"\x1b(?:\[[0-9:;?]*[A-Za-z]|\([A-Z0-9]|\]8;[^\x07\x1b\n]*(?:\x07|\x1b\\))")


def without_terminal_codes(text: str) -> str:
    return _CODE.sub("", text) if "\x1b" in text else text
