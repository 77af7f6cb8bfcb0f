"""Which findings an address means."""

from dataclasses import dataclass, replace

from django import forms
from django.db.models import Exists, OuterRef, QuerySet
from django.http import QueryDict

from dashboard.figures.scope import NONE, Scope
from sessions.domain.findings.rules import SEVERITIES
from sessions.infrastructure.days import between_days
from sessions.projections.findings.models import Finding
from sessions.projections.findings.risks import covered, open_findings
from sessions.projections.search.filters import without_empty_values

OPEN, ACCEPTED, ACKNOWLEDGED = STATES = ("open", "accepted", "acknowledged")
_OF_SESSIONS = {"agent": "session__agent", "session": "session__key"}


class FindingForm(forms.Form):
    rule = forms.CharField(required=False)
    severity = forms.ChoiceField(required=False, choices=[(name, name) for name in SEVERITIES])
    show = forms.ChoiceField(required=False, choices=[(name, name) for name in STATES])


@dataclass(frozen=True)
class Choice:
    scope: Scope
    state: str = OPEN
    rule: str = ""
    severity: str = ""

    def findings(self) -> QuerySet[Finding]:
        if self.state not in STATES:
            return self.scope.project.findings.none()
        own = {name: value for name, value in (("rule", self.rule), ("severity", self.severity)) if value}
        return _in_scope(self.scope, self.state).filter(**own)


def choose(scope: Scope, query: QueryDict) -> tuple[Choice, dict[str, list[str]]]:
    """With the page's own parameters that cannot be read. If there are any, nothing is chosen."""
    form = FindingForm(without_empty_values(query))
    if errors := {name: [str(each) for each in problems] for name, problems in form.errors.items()}:
        return Choice(scope, state=""), errors
    given = form.cleaned_data
    return Choice(scope, given["show"] or OPEN, given["rule"], given["severity"]), {}


def _in_scope(scope: Scope, state: str) -> QuerySet[Finding]:
    """The days are the finding's own. A filter of tasks chooses the sessions that have such a task."""
    project, filters = scope.project, dict(scope.filters)
    if state == ACKNOWLEDGED:
        found = project.findings.exclude(acknowledged_at=None)
    elif state == ACCEPTED:
        found = project.findings.filter(covered(project), acknowledged_at=None)
    else:
        found = open_findings(project)
    # Not through tasks, since a session can have a finding and no task.
    for name, column in _OF_SESSIONS.items():
        if value := filters.pop(name, ""):
            found = found.filter(**{column: "" if value == NONE else value})
    if filters:
        any_day = replace(scope, first=None, last=None, filters=filters)
        found = found.filter(Exists(any_day.tasks_among(session=OuterRef("session"))))
    return found.filter(between_days("at", scope.first, scope.last, scope.zone))
