"""The filters and tags that every template has. Python code that words a value imports them from here too."""

from django import template

from sessions.domain import exact_json
from sessions.domain.invisible import nothing_hidden
from sessions.domain.money import exact
from sessions.domain.terminal_codes import without_terminal_codes
from sessions.web.connection.panel import capture_panel
from sessions.web.display.amounts import (
    Costed,
    cents,
    compact,
    cost,
    file_size,
    places_for,
    places_of,
    unlabelled_cost,
    usd,
)
from sessions.web.display.code import highlighted_json, with_code
from sessions.web.display.lookups import edit_of, of_item, pairs
from sessions.web.display.names import actor_name, kind_name, priced_thing, words
from sessions.web.display.statuses import icon, status
from sessions.web.display.times import duration, milliseconds, spelled_out, time_left, when

__all__ = ["Costed", "actor_name", "cost", "duration", "places_for", "priced_thing", "usd"]

register = template.Library()
register.filter("pretty_json", exact_json.pretty)
for function in (
    *(cents, compact, cost, exact, file_size, places_of, unlabelled_cost, usd),
    *(highlighted_json, nothing_hidden, with_code, without_terminal_codes),
    *(edit_of, of_item, pairs),
    *(actor_name, kind_name, priced_thing, words),
    *(duration, milliseconds, spelled_out, time_left, when),
):
    register.filter(function.__name__, function)
for tag in (capture_panel, icon, status):
    register.simple_tag(tag)
