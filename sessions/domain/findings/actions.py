"""What acts say of findings: that one was raised, acknowledged or alerted."""

from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, printable
from sessions.domain.times import to_datetime
from sessions.infrastructure.live import announce
from sessions.log.models import Channel
from sessions.log.segments import Entry
from sessions.projections.findings.models import Finding
from sessions.projections.models import Session


def name_of(rule: str, key: str) -> str:
    return f"{rule} {key}"


def acknowledgement_of(session: Session, name: str) -> Json:
    """As a finding's fields. The session keeps it, because a rule's finding can go and come back."""
    if kept := mapping(session.state.get("acknowledged")).get(name):
        return {"acknowledged_at": to_datetime(kept["at"]), "acknowledged_by": kept["by"], "note": kept["note"]}
    return {}


def derive_findings(session: Session, entries: list[Entry]) -> None:
    for entry in entries:
        act = entry.record.body
        if entry.origin.channel != Channel.ACT or not act["type"].startswith("finding."):
            continue
        identity = {"session": session, "rule": act["rule"], "key": act["key"]}
        name = name_of(act["rule"], act["key"])
        if act["type"] == "finding.raised":
            item = session.items.filter(key=act.get("item_id")).select_related("turn").first()
            found = {"project_id": session.project_id, "severity": act["severity"], "message": act["message"]}
            found |= {"item_key": item.key if item else "", "at": (item and item.happened_at) or entry.observed_at}
            Finding.objects.get_or_create(**identity, defaults=found)
        elif act["type"] == "finding.alerted":
            session.state.values.setdefault("alerted", []).append(name)
        else:
            kept = {"at": entry.observed[0], "by": entry.origin.actor, "note": printable(act["note"] or "")}
            session.state.values.setdefault("acknowledged", {})[name] = kept
            Finding.objects.filter(**identity).update(**acknowledgement_of(session, name))
        announce(session.project_id, "findings")
