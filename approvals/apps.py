from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals import asking, delivery, staffing, watching  # noqa: F401 (delivery registers its errand)
        from sessions.access.reliance import relies_on_reviewers
        from sessions.ingest import on_ingest
        from sessions.joining import on_join

        on_ingest(watching.after_ingest)
        on_join(asking.move_requests)
        relies_on_reviewers(staffing.needs_of)
