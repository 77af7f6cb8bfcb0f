"""YAML with one entry to a line, so that a difference reads entry by entry."""

import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import yaml

from sessions.domain.money import exact


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_amount(self, amount: Decimal) -> yaml.Node:
        digits = exact(amount)
        return self.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in digits else 'int'}", digits)

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')


_Dumper.add_representer(Decimal, _Dumper.represent_amount)
_Dumper.add_representer(str, _Dumper.represent_text)


def inline(value: Any) -> str:
    """Write a value on one line. It is dumped in a list, since a lone value gets a line that ends the document."""
    options: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "width": sys.maxsize}
    return str(yaml.dump([value], Dumper=_Dumper, allow_unicode=True, **options)).strip()[1:-1]


def listed(section: str, entries: Iterable[Any]) -> str:
    lines = "".join(f"  - {inline(entry)}\n" for entry in entries)
    return f"{section}:\n{lines}" if lines else f"{section}: []\n"
