from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals.core import ingest_hook, joined_sessions, policy_changes, reviewer_shortages  # noqa: F401 (a kind of change)
        from approvals.core.transitions import on_step
        from approvals.providers import openai, webhooks  # noqa: F401 (each registers a kind of message)
        from approvals.slack import posting, setup  # noqa: F401 (kinds of change)
        from sessions.access.reviewer_needs import register_needs
        from sessions.ingest.joining import on_join
        from sessions.ingest.separating import on_separation
        from sessions.projections.hooks import on_projected

        on_projected(ingest_hook.after_ingest)
        on_join(joined_sessions.move_requests)
        on_separation(joined_sessions.return_requests)
        on_step(posting.after_step)
        register_needs(reviewer_shortages.needs_of)
