"""Nested JSON as a line of text in which every value keeps its name."""

from sessions.domain import exact_json


def with_names(value: object) -> str:
    """`{"counts": {"tasks": 2, "gaps": []}, "to": ["a", "b"]}` is `counts: (tasks: 2, gaps: none), to: (a, b)`."""
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_grouped(each)}" for name, each in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_grouped, value)) or "none"
    if value is None or value == "":
        return "none"
    return value if isinstance(value, str) else exact_json.dumps(value)


def _grouped(value: object) -> str:
    several = (isinstance(value, dict) and value) or (isinstance(value, list) and len(value) > 1)
    return f"({with_names(value)})" if several else with_names(value)
