"""Those of allauth's pages that Watchbill uses. There is none to sign up on, and none that sends email."""

from allauth.account import views as account
from allauth.socialaccount import views as identity
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.urls import include, path

from sessions.web.access import links
from sessions.web.access.single_sign_on import outlasting_provider

urlpatterns = [
    path("login/", account.login, name="account_login"),
    path("logout/", account.logout, name="account_logout"),
    path("inactive/", account.account_inactive, name="account_inactive"),
    path("reauthenticate/", account.reauthenticate, name="account_reauthenticate"),
    path("password/", account.password_change, name="account_change_password"),
    path("password/set/", account.password_set, name="account_set_password"),
    path("link/<str:token>/", links.use_link, name="link"),
    path("security/", include("allauth.mfa.urls")),
    path("identity/", identity.connections, name="socialaccount_connections"),
    path("identity/cancelled/", identity.login_cancelled, name="socialaccount_login_cancelled"),
    path("oidc/<slug:provider_id>/login/", outlasting_provider(oidc.login), name="openid_connect_login"),
    path("oidc/<slug:provider_id>/login/callback/", outlasting_provider(oidc.callback), name="openid_connect_callback"),
]
