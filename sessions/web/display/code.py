"""Commands and JSON as HTML."""

import re

from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_JSON_TOKEN = re.compile(rf"({_STRING})(?=:)|({_STRING}?)|(-?\d[\d.eE+-]*|true|false|null)")


def with_code(text: str) -> str:
    """Show as code what our own messages put in backticks."""
    parts = enumerate(text.split("`"))
    return mark_safe("".join(format_html("<code>{}</code>", part) if n % 2 else escape(part) for n, part in parts))


def highlighted_json(text: str) -> str:
    parts = _JSON_TOKEN.split(text)
    classes = ("", "name", "string", "literal")
    spans = (
        format_html('<span class="{}">{}</span>', classes[index % 4], part) if index % 4 else escape(part)
        for index, part in enumerate(parts)
        if part
    )
    return mark_safe("".join(spans))
