from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "agent_sessions"  # Django's own `sessions` app has the obvious label.

    def ready(self) -> None:
        from sessions.access.sign_ins import log_sign_ins
        from sessions.changes import credentials, identity, people, second_admin  # noqa: F401 (they register kinds of change)
        from sessions.connectors import archiving, cancelling, deleting  # noqa: F401 (they register kinds of message)
        from sessions.ingest.rechecking import alert_new_findings
        from sessions.projections.hooks import on_projected

        log_sign_ins()
        on_projected(alert_new_findings)
