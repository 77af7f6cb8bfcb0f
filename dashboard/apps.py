from django.apps import AppConfig


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        # Loading the Celery app makes it the one that every task is sent through.
        import dashboard.celery  # noqa: F401
        from dashboard.budgets.watching import after_ingest
        from sessions.ingest import on_ingest

        on_ingest(after_ingest)
