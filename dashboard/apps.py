from django.apps import AppConfig
from django.db.backends.signals import connection_created


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        from dashboard.as_code import applying  # noqa: F401 (its kinds of change)
        from dashboard.config import write_queue
        from dashboard.costs.budgets.watching import after_ingest
        from dashboard.costs.statements.adjusting import mark_due
        from dashboard.exports.storage import link_reports_to_separated
        from dashboard.tools.alerting import alert_of_failures
        from sessions.ingest.separating import on_separation
        from sessions.projections.daily.rolling import day_rolled_up
        from sessions.projections.hooks import on_projected

        on_projected(after_ingest)
        on_projected(alert_of_failures)
        on_separation(link_reports_to_separated)
        day_rolled_up.connect(mark_due)
        connection_created.connect(write_queue.join)
