from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals import delivery, watching  # noqa: F401 (delivery registers its errand)
        from sessions.ingest import on_ingest

        on_ingest(watching.after_ingest)
