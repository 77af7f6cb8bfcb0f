"""Findings, and their acknowledgements, from the acts that record them."""

from sessions.audit.log import Entry
from sessions.audit.models import Channel
from sessions.checks.models import Finding
from sessions.formats.lenient import printable
from sessions.live import announce
from sessions.tree.models import Session


def derive_findings(session: Session, entries: list[Entry]) -> None:
    for entry in entries:
        act = entry.record.body
        if entry.origin.channel != Channel.ACT or not act["type"].startswith("finding."):
            continue
        identity = {"session": session, "rule": act["rule"], "key": act["key"]}
        if act["type"] == "finding.raised":
            item = session.items.filter(key=act.get("item_id")).select_related("turn").first()
            found = {"project_id": session.project_id, "severity": act["severity"], "message": act["message"]}
            found |= {"item_key": item.key if item else "", "at": (item and item.happened_at) or entry.observed_at}
            Finding.objects.get_or_create(**identity, defaults=found)
        else:
            by, note = entry.origin.actor, printable(act["note"] or "")
            Finding.objects.filter(**identity).update(acknowledged_at=entry.observed_at, acknowledged_by=by, note=note)
        announce(session.project_id, "findings")
