"""The order in which findings matter."""

from django.db.models import Case, When

from sessions.domain.findings.rules import SEVERITIES

RANK = Case(*(When(severity=name, then=rank) for rank, name in enumerate(SEVERITIES)), default=len(SEVERITIES))
