from django.urls import URLPattern, URLResolver, include, path

from dashboard.costs import prices
from dashboard.costs import views as costs
from dashboard.costs.billing import views as billing
from dashboard.costs.budgets import views as budgets
from dashboard.costs.change import views as change
from dashboard.costs.statements import views as statements
from dashboard.exports import views as reports
from dashboard.figures.plotly_script import plotly_script
from dashboard.findings import accepting, acknowledging
from dashboard.findings.page import findings
from dashboard.health import compare_page, overview
from dashboard.operations import activity_page, health, integrity_panel, privacy_page, retention_page
from dashboard.tools import views as tools
from dashboard.web import site, task_list
from dashboard.web.api import api
from dashboard.web.connect.views import connect
from dashboard.web.saved_views import views as saved_views
from sessions.web import urls as session_urls
from sessions.web.connection import webhooks
from sessions.web.importing import traces_api

project_pages: list[URLPattern | URLResolver] = [
    path("", overview.overview, name="overview"),
    path("agents/", overview.agents, name="agents"),
    path("compare/", compare_page.compare, name="compare"),
    path("costs/compare/", compare_page.compare, name="cost-compare"),
    path("tasks/", task_list.tasks, name="tasks"),
    path("costs/", costs.costs, name="costs"),
    path("costs/tasks/", task_list.tasks, {"usual_order": "cost"}, name="cost-tasks"),
    path("costs/change/", change.change, name="cost-change"),
    path("costs/budgets/", budgets.budgets, name="budgets"),
    path("costs/budgets/new/", budgets.add_budget, name="add-budget"),
    path("costs/budgets/<int:budget_id>/remove/", budgets.remove_budget, name="remove-budget"),
    path("costs/bill/", billing.bill, name="bill"),
    path("costs/bill/source/", billing.bill_source, name="bill-source"),
    path("costs/statements/", statements.statements, name="statements"),
    path("costs/statements/<slug:month>/", statements.statement, name="statement"),
    path("costs/statements/<slug:month>/close/", statements.close, name="close-month"),
    path("costs/prices/", prices.prices, name="prices"),
    path("costs/prices/<slug:kind>/", prices.set_price, name="set-price"),
    path("tools/", tools.tools, name="tools"),
    path("tools/failures/", tools.failures, name="failures"),
    path("tools/failures/<slug:failure_id>/", tools.failure, name="failure"),
    path("tools/failures/<slug:failure_id>/resolve/", tools.resolve_failure, name="resolve-failure"),
    path("findings/", findings, name="findings"),
    path("findings/acknowledge/", acknowledging.acknowledge, name="acknowledge"),
    path("findings/accept/", accepting.accept, name="accept-risk"),
    path("findings/accepted/<int:risk_id>/withdraw/", accepting.withdraw, name="withdraw-risk"),
    path("integrity/", integrity_panel.integrity, name="integrity"),
    path("integrity/checkpoint/", integrity_panel.download_checkpoint, name="checkpoint"),
    path("activity/", activity_page.activity, name="activity"),
    path("connect/", connect, name="connect"),
    path("connect/<slug:route_name>/", connect, name="connect-route"),
    path("settings/privacy/", privacy_page.privacy, name="privacy"),
    path("sessions/<session_id:session_id>/retention/", retention_page.retention, name="session-retention"),
    path(
        "sessions/<session_id:session_id>/retention/change/", retention_page.change_retention, name="change-retention"
    ),
    path("sessions/<session_id:session_id>/costs/", costs.session_costs, name="session-costs"),
    path("reports/", reports.reports, name="reports"),
    path("reports/<slug:report_id>/download/", reports.download_report, name="download-report"),
    path("reports/<slug:report_id>/delete/", reports.delete_report, name="delete-report"),
    path("views/", saved_views.save, name="save-view"),
    path("views/<int:view_id>/remove/", saved_views.remove, name="remove-view"),
    path("", include("approvals.web.urls")),
    path("", include(session_urls)),
]

urlpatterns = [
    path("", site.home, name="home"),
    path("healthz", health.health, name="health"),
    path("plotly/<str:version>.js", plotly_script, name="plotly-script"),
    path("accounts/", include("sessions.web.access.urls")),
    path("webhooks/<slug:slug>/openai", webhooks.receive, name="openai-webhook"),
    path("v1/traces", traces_api.post_traces, name="otlp-traces"),
    path("api/v1/", api.urls),
    path("p/<slug:project>/", include(project_pages)),
]

handler404 = site.not_found
handler500 = site.server_error
