"""Alerts to Slack, Teams, email and webhooks, through Apprise."""
