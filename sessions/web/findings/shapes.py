"""Findings and accepted risks, as the API gives them."""

from ninja import Field, Schema

from sessions.domain.exact_json import Json
from sessions.domain.money import exact
from sessions.projections.findings import models
from sessions.web.display import Costed


class Waste(Schema):
    total: str | None = Field(description="An estimate in USD, or null if it is unknown")
    complete: bool = Field(description="If not, the total is the least that it cost")


class AcceptedRisk(Schema):
    id: int
    rule: str
    agent: str | None
    reason: str
    until: str = Field(description="Its last day, in the project's time zone")
    status: str = Field(description="`in_force`, `lapsed` or `withdrawn`")
    accepted_by: str
    accepted_at: str
    withdrawn_by: str | None
    withdrawn_at: str | None


class Finding(Schema):
    rule: str
    severity: str
    message: str
    evidence: str
    fix: str
    item_id: str | None
    acknowledged: bool
    accepted: AcceptedRisk | None
    cost: Waste | None = Field(description="Null for a rule that is not about waste")


def finding_json(finding: models.Finding) -> Json:
    """Return a finding as JSON. It must have been through `with_risks`."""
    return {
        **{name: getattr(finding, name) for name in ("rule", "severity", "message", "evidence")},
        "fix": finding.kind.fix,
        "item_id": finding.item_key or None,
        "acknowledged": bool(finding.acknowledged_at),
        "accepted": risk_json(finding.accepted) if finding.accepted else None,
        "cost": waste_json(finding) if finding.kind.has_cost else None,
    }


def waste_json(wasted: Costed) -> Json:
    is_known = wasted.cost_complete or wasted.total_cost
    return {"total": exact(wasted.total_cost) if is_known else None, "complete": wasted.cost_complete}


def risk_json(risk: models.AcceptedRisk) -> Json:
    return {
        **{name: getattr(risk, name) for name in ("id", "rule", "reason", "status", "accepted_by")},
        "agent": risk.agent or None,
        "until": risk.until.isoformat(),
        "accepted_at": risk.accepted_at.isoformat(),
        "withdrawn_by": risk.withdrawn_by or None,
        "withdrawn_at": risk.withdrawn_at.isoformat() if risk.withdrawn_at else None,
    }
