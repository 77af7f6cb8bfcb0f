"""What the Import page keeps of a finished import."""

from collections import defaultdict

from sessions.domain.exact_json import Json
from sessions.ingest.report import REFUSALS_OF_EACH_FILE, Report

MAX_SESSIONS = 2000
"""Their ids are kept so that an erasure finds the summary, and so that they can be joined."""
_TOO_MANY = f"The session id was not used. To join more than {MAX_SESSIONS:,} sessions, run watchbill ingest --session."


def summary_of(report: Report, empty_files: list[str]) -> Json:
    summary, refused = report.as_json(), defaultdict[str, list[Json]](list)
    for each in summary.pop("refused"):
        # The items of one list share a line, and are often refused for one reason.
        refusal, of_file = {"line": each["line"], "reason": each["reason"]}, refused[each.get("file", "")]
        of_file += [] if refusal in of_file else [refusal]
    too_many = len(report.left_unnamed) > MAX_SESSIONS
    failures = [
        {"file": name, "count": count, "refused": refused[name][:REFUSALS_OF_EACH_FILE]}
        for name, count in report.refused_by_file.items()
    ]
    return summary | {
        "sessions": summary["sessions"][:MAX_SESSIONS],
        "session_count": len(summary["sessions"]),
        "warnings": [*report.warnings, *[_TOO_MANY] * too_many],
        "failures": failures + [{"file": name, "count": 0, "refused": []} for name in empty_files],
        "to_join": [] if too_many else list(report.left_unnamed),
    }


def failures_in(summary: Json) -> list[Json]:
    """An earlier release kept one list of refusals, for an upload of one file."""
    if refused := summary.get("refused"):
        return [{"file": "", "count": len(refused), "refused": refused[:REFUSALS_OF_EACH_FILE]}]
    return list(summary.get("failures", ()))
