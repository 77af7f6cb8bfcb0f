from django.urls import path

from approvals import views

urlpatterns = [
    path("", views.inbox, name="approvals"),
    path("count/", views.pending_count, name="pending-count"),
    path("<slug:approval_id>/", views.inbox, name="approval"),
    path("<slug:approval_id>/decide/", views.decide, name="decide"),
]
