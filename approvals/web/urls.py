from django.urls import path

from approvals.web import actions, freezes, inbox, policy, slack, statistics, webhook

urlpatterns = [
    path("approvals/", inbox.inbox, name="approvals"),
    path("approvals/history.csv", inbox.history_csv, name="approvals-csv"),
    path("approvals/count/", inbox.pending_count, name="pending-count"),
    path("approvals/policy/", policy.policy, name="policy"),
    path("approvals/policy/<int:number>/", policy.policy, name="policy-version"),
    path("approvals/policy/edit/", policy.edit_policy, name="edit-policy"),
    path("approvals/freezes/", freezes.freeze, name="freezes"),
    path("approvals/freezes/<int:freeze_id>/lift/", freezes.lift_freeze, name="lift-freeze"),
    path("approvals/statistics/", statistics.statistics, name="approval-statistics"),
    path("approvals/<slug:approval_id>/", inbox.inbox, name="approval"),
    path("approvals/<slug:approval_id>/decide/", actions.decide, name="decide"),
    path("approvals/<slug:approval_id>/edit/", actions.edit, name="edit-arguments"),
    path("approvals/<slug:approval_id>/reveal/", actions.reveal, name="reveal"),
    path("approvals/<slug:approval_id>/outcome/", actions.record_outcome, name="record-outcome"),
    path("approvals/<slug:approval_id>/deliver/", actions.deliver_again, name="deliver-again"),
    path("settings/slack/", slack.slack, name="slack"),
    path("settings/webhook/", webhook.webhook, name="decision-webhook"),
]
