from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "agent_sessions"  # Django's own `sessions` app has the obvious label.

    def ready(self) -> None:
        from sessions.access.sign_ins import log_sign_in
        from sessions.ingest import on_ingest
        from sessions.rechecking import alert_new_findings

        user_logged_in.connect(log_sign_in)
        on_ingest(alert_new_findings)
