"""Django looks for an app's models here. Each is defined beside the code that uses it."""

from dashboard.billing.models import BilledDay, BilledLine, BillingKey
from dashboard.budgets.models import Budget, BudgetCheck, Crossing
from dashboard.reports.models import Report, ReportedSession
from dashboard.saved_views.models import SavedView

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
]
