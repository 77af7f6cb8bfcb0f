"""Which call ids are unique across sessions."""

import re

_PREFIXES = ("call_", "fc_", "ctc_", "mcp_", "mcpr_", "exec_", "toolu_", "tooluse_", "chatcmpl-tool-")
_RANDOM_CHARACTERS = 20
SHORTEST_PROVIDER_ID = min(map(len, _PREFIXES)) + _RANDOM_CHARACTERS
_LONG_ENOUGH = re.compile(f"(?:{'|'.join(_PREFIXES)})([A-Za-z0-9_-]{{{_RANDOM_CHARACTERS},}})")
_MADE_UP = re.compile(r"000[0-9]+|(?:[a-z]+|[0-9]+)(?:[_-](?:[a-z]+|[0-9]+))+")
"""A padded counter, or words and numbers, as in `call_refund_for_order_1042`."""


def is_provider_call_id(call_id: str) -> bool:
    """A provider's id names one call anywhere. Others, such as `call_0`, recur from one session to the next."""
    match = _LONG_ENOUGH.fullmatch(call_id)
    return match is not None and not _MADE_UP.fullmatch(match[1])
