"""Django looks for an app's models here. Each is defined beside the code that uses it."""

from dashboard.costs.billing.models import BilledDay, BilledLine, BillingKey
from dashboard.costs.budgets.models import Budget, BudgetCheck, Crossing
from dashboard.exports.models import Report, ReportedSession
from dashboard.web.saved_views.models import SavedView
from dashboard.web.submissions.models import Submission

__all__ = [
    "BilledDay",
    "BilledLine",
    "BillingKey",
    "Budget",
    "BudgetCheck",
    "Crossing",
    "Report",
    "ReportedSession",
    "SavedView",
    "Submission",
]
