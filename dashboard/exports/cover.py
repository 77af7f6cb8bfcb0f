"""What every format says first: its scope, its counts and its checkpoint."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from dashboard.exports.gathering import Gathered
from dashboard.exports.models import Report
from dashboard.exports.totals import Cost
from dashboard.exports.wording import dollars, estimate, in_words, lines, timestamp
from sessions.log.models import Checkpoint

PURPOSE = (
    "This report is evidence for an audit of what the project's agents did, who allowed it and what it cost. It is "
    "drawn from what reached Watchbill, and is no judgement that any law or standard was met. Every row in its scope "
    "is included."
)
ABOUT_CHECKPOINT = (
    "The log was sealed and signed once these rows had been read. Keep this checkpoint: with it, `watchbill verify "
    "--checkpoint FILE` shows whether the log has been rewritten since. It does not sign this file, whose SHA-256 is "
    "in the administration log. Get the verifier key from a source that you trust, and not from this report."
)
Facts = list[tuple[str, str]]


@dataclass
class Cover:
    title: str
    summary: Facts
    sealed: Facts
    note: str

    @property
    def checkpoint(self) -> Facts:
        return [*self.sealed, ("Signed note", self.note)]


def make_cover(report: Report, found: Gathered, checkpoint: Checkpoint, now: datetime) -> Cover:
    project, zone, totals = report.project, found.selection.zone, found.totals
    summary = [
        ("Project", f"{project.name} ({project.slug})" + ". Its sessions are simulated." * project.simulated),
        ("Scope", str(found.selection)),
        ("Made", f"{timestamp(now, zone)} for {report.actor}, as {report.id}"),
        ("Sessions", f"{totals.sessions:,}"),
        ("Tasks", _broken_down(totals.verdicts)),
        ("Approvals", _broken_down(totals.outcomes)),
        ("Findings", _broken_down(totals.findings)),
        ("Estimated cost", _cost(totals.cost)),
        ("Capture", _shares(totals.sources) or "No turns"),
    ]
    sealed = [
        ("Sealed", timestamp(checkpoint.at, zone)),
        ("Seals in the tree", f"{checkpoint.size:,}"),
        ("Root hash", b64encode(checkpoint.root).decode()),
    ]
    return Cover(f"Audit report: {project.name}", summary, sealed, checkpoint.note)


def _shares(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {in_words(name).lower()}" for name, count in counts.most_common())


def _broken_down(counts: Counter[str]) -> str:
    return f"{counts.total():,} ({_shares(counts)})" if counts else "0"


def _cost(cost: Cost) -> str:
    if not cost.cost_complete:
        return lines(estimate(cost), f"Tasks whose usage or price is not fully known: {cost.incomplete_tasks:,}")
    high = f", or up to {dollars(cost.high_cost)} with what OpenAI does not report"
    return estimate(cost) + (high if cost.high_cost > cost.total_cost else "")
