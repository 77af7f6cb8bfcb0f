"""What a session's page says of its findings."""

from typing import NamedTuple

from sessions.domain.findings.kinds import kind_of
from sessions.projections.findings.models import AcceptedRisk, Finding
from sessions.projections.findings.ranking import RANK
from sessions.projections.findings.risks import in_force
from sessions.projections.models import Session

_SHOWN = 3


class Banner(NamedTuple):
    open: list[Finding]
    """The worst few."""
    has_more: bool
    accepted: list[tuple[str, AcceptedRisk]]
    acknowledged: int


def findings_banner(session: Session) -> Banner | None:
    if not (seen := list(session.findings.values_list("rule", "acknowledged_at"))):
        return None
    unseen = {rule for rule, at in seen if not at}
    risks = list(in_force(session.project).filter(agent=session.agent, rule__in=unseen).order_by("rule"))
    still_open = session.findings.filter(acknowledged_at=None, rule__in=unseen - {each.rule for each in risks})
    worst = list(still_open.order_by(RANK, "at", "pk")[: _SHOWN + 1])
    accepted = [(kind_of(each.rule).title, each) for each in risks]
    return Banner(worst[:_SHOWN], len(worst) > _SHOWN, accepted, sum(bool(at) for _, at in seen))
