from dashboard.exports.models import new_report_id

__all__ = ["new_report_id"]
