"""What became of each record of an import."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sessions.domain.exact_json import Json
from sessions.formats.reader import Refusal
from sessions.ingest.storing import Ingested

REFUSALS_LISTED = 1000
REFUSALS_OF_EACH_FILE = 10
"""Listed even past the first limit, so that one bad file does not hide the next."""


@dataclass
class Report:
    stored: int = 0
    duplicates: int = 0
    refused: list[Json] = field(default_factory=list)
    refused_count: int = 0
    refused_by_file: Counter[str] = field(default_factory=Counter)
    past_limit: bool = False
    sessions: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)
    joined: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    """For each session, the stored ones that a name has made part of it."""
    left_unnamed: dict[str, None] = field(default_factory=dict)
    """The sessions that the default session's name would have joined, if it had been allowed to."""
    behind: set[int] = field(default_factory=set)
    """The streams whose projection was deferred."""

    def refuse(self, refusal: Refusal, file_name: str) -> None:
        self.refused_count += 1
        self.past_limit |= refusal.past_limit
        self.refused_by_file[file_name] += 1
        if len(self.refused) < REFUSALS_LISTED or self.refused_by_file[file_name] <= REFUSALS_OF_EACH_FILE:
            self.refused.append(
                {"line": refusal.line, "reason": refusal.reason} | ({"file": file_name} if file_name else {})
            )

    def count(self, sent: int, outcome: Ingested) -> None:
        """Of the records that came under one id."""
        session_key, joined = outcome.session_key, outcome.joined
        self.sessions[session_key] = None
        if outcome.erased:
            self.warnings[f"Session {session_key} has been erased, so its records were not stored."] = None
            if joined:
                warning = f"Its name joined these sessions to it, so they will be erased: {', '.join(joined)}."
                self.warnings[warning] = None
            return
        if joined:
            self.joined[session_key] |= dict.fromkeys(joined)
        self.stored += outcome.stored
        self.duplicates += sent - outcome.stored

    def as_json(self) -> Json:
        warnings = list(self.warnings)
        if self.refused_count > len(self.refused):
            warnings.append(f"{self.refused_count:,} records were refused. The first {len(self.refused):,} are listed.")
        report = {"stored": self.stored, "duplicates": self.duplicates, "refused": self.refused}
        warnings += (_about_joining(name, len(keys)) for name, keys in self.joined.items())
        joined = [{"session_id": name, "joined_ids": list(keys)} for name, keys in self.joined.items()]
        optional = {name: value for name, value in (("warnings", warnings), ("joined", joined)) if value}
        return report | {"sessions": list(self.sessions)} | optional


def _about_joining(name: str, count: int) -> str:
    return (
        f"{count:,} stored {'session was' if count == 1 else 'sessions were'} joined to {name} by its name. "
        "An operator can undo that from its Log tab."
    )
