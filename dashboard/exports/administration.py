"""Who held what, and what was changed, replayed from the project's administration stream."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from dashboard.exports.selection import Selection
from sessions.domain.exact_json import Json
from sessions.domain.records import Entry
from sessions.log.models import Segment, Stream
from sessions.log.reading import read_segment

_ROUTINE = ("user.signed_in", "report.", "log.verified", "log.verification_requested", "bill.stored")
_NOT_ROUTINE = "report.approvals_downloaded"
"""It leaves no stored report behind to say that it was taken."""


@dataclass
class AccessPeriod:
    holder: str
    held: str
    start: datetime
    given_by: str
    end: datetime | None = None


def authors(entry: Entry, action: Json) -> str:
    """Say who did it, and who approved it if it took two admins."""
    approvers = " and ".join(action.get("approved_by", ()))
    return f"{entry.origin.actor}, approved by {approvers}" if approvers else entry.origin.actor


def changes(selection: Selection) -> Iterator[tuple[Entry, Json]]:
    return ((entry, action) for entry, action in actions(selection) if selection.includes(entry.observed_at))


def details_of(action: Json) -> Json:
    """Return an action's details. A policy's text is left to the list of policies."""
    shown_elsewhere = ("type", "source") if action["type"] == "policy.saved" else ("type",)
    return {name: value for name, value in action.items() if name not in shown_elsewhere}


def policies(selection: Selection) -> Iterator[tuple[Entry, Json, datetime | None]]:
    """Yield each version that was in force during the period, with when it was replaced."""
    current: tuple[Entry, Json] | None = None
    for entry, action in actions(selection):
        if action["type"] == "policy.saved":
            if current and selection.overlaps(current[0].observed_at, entry.observed_at):
                yield *current, entry.observed_at
            current = entry, action
    if current and selection.overlaps(current[0].observed_at, None):
        yield *current, None


def accepted_risks(selection: Selection) -> Iterator[tuple[Entry, Json, datetime, str]]:
    """Yield each risk accepted during the period, with when that ended or will, and who withdrew it."""
    acts = [(entry, action) for entry, action in actions(selection) if action["type"].startswith("risk.")]
    withdrawals = {action["risk"]: entry for entry, action in acts if action["type"] == "risk.withdrawn"}
    for entry, action in acts:
        if action["type"] == "risk.accepted":
            withdrawal = withdrawals.get(action["risk"])
            end = withdrawal.observed_at if withdrawal else datetime.fromisoformat(action["ends_at"])
            if selection.overlaps(entry.observed_at, end):
                yield entry, action, end, withdrawal.origin.actor if withdrawal else ""


def access_periods(selection: Selection) -> list[AccessPeriod]:
    """Return each role, group, name and key that was held during the period."""
    access, ended = _Access(), list[AccessPeriod]()
    running: dict[tuple[str, str], AccessPeriod] = {}
    for entry, action in actions(selection):
        for holder in access.apply(action):
            held = {(holder, each) for each in access.held_by(holder)}
            for lost in [pair for pair in running if pair[0] == holder and pair not in held]:
                running[lost].end = entry.observed_at
                ended.append(running.pop(lost))
            for pair in held:
                running.setdefault(pair, AccessPeriod(*pair, entry.observed_at, authors(entry, action)))
    found = (each for each in (*ended, *running.values()) if selection.overlaps(each.start, each.end))
    return sorted(found, key=lambda each: (each.holder.startswith("key:"), each.holder, each.start, each.held))


class _Access:
    def __init__(self) -> None:
        self.rights: dict[str, list[str]] = {}
        self.groups: dict[str, set[str]] = {}
        self.names: dict[str, dict[str, list[str]]] = {}
        self.inactive: set[str] = set()

    def held_by(self, holder: str) -> list[str]:
        groups = (f"Reviewer group {name}" for name in self.groups.get(holder, ()))
        names = (f"{kind} {name}" for kind, held in self.names.get(holder, {}).items() for name in held if name)
        return [] if holder in self.inactive else [*self.rights.get(holder, ()), *groups, *names]

    def apply(self, action: Json) -> list[str]:
        """Return the holders that it may have changed."""
        holder = f"user:{action['user']}" if "user" in action else str(action.get("key"))
        match action["type"]:
            case "member.added" | "member.roles_changed":
                self.rights[holder] = [f"Role {role}" for role in action["roles"] or ["viewer"]]
            case "member.groups_changed":
                self.groups[holder] = set(action["groups"])
            case "member.email_changed":
                self.names.setdefault(holder, {})["Email"] = [action["email"]]
            case "member.aliases_changed":
                self.names.setdefault(holder, {})["Alias"] = action["aliases"]
            case "member.slack_id_changed":
                self.names.setdefault(holder, {})["Slack id"] = [action["slack_id"]]
            case "key.created":
                owner = f", owned by user:{action['owner']}" if action.get("owner") else ""
                self.rights[holder] = [f"Scopes {', '.join(action['scopes'])}{owner}"]
            case "member.deactivated" | "key.revoked":
                self.inactive.add(holder)
            case "member.reactivated":
                self.inactive.discard(holder)
            case "group.deleted":
                self.groups = {each: names - {action["group"]} for each, names in self.groups.items()}
                return list(self.groups)
            case _:
                return []
        return [holder]


def actions(selection: Selection) -> Iterator[tuple[Entry, Json]]:
    # Each action is a small segment of its own, so far more are read at once than `read_segments` reads.
    segments = Segment.objects.filter(stream__project=selection.project, stream__name=Stream.ADMINISTRATION)
    for segment in segments.order_by("number").iterator(200):
        for entry in read_segment(segment):
            if (kind := entry.record.body["type"]) == _NOT_ROUTINE or not kind.startswith(_ROUTINE):
                yield entry, entry.record.body
