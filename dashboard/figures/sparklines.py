"""Bar charts that fit in a tile or a row."""

from collections.abc import Sequence
from html import escape
from typing import Any

from django.utils.safestring import mark_safe

HEIGHT = 24


def sparkline(values: Sequence[Any], titles: Sequence[str] = (), *, top: Any = None, style: str = "trend") -> str:
    """From zero to `top`, or else to the highest value. None has no bar, and zero has the lowest.

    It is SVG, since a page has hundreds of bars, which a template is slow to draw.
    """
    top, bars = top or max(filter(None, values), default=1), []
    for place, value in enumerate(values):
        if value is not None:
            height = max(1, round(HEIGHT * value / top))
            title = f"<title>{escape(titles[place])}</title>" if titles else ""
            bars.append(f'<rect x="{place}.1" y="{HEIGHT - height}" width=".8" height="{height}">{title}</rect>')
    frame = f'viewBox="0 0 {len(values)} {HEIGHT}" preserveAspectRatio="none"'
    return mark_safe(f'<svg class="{style}" {frame} aria-hidden="true">{"".join(bars)}</svg>')
