"""Django's settings. With no environment variables, they use SQLite and run Celery and Channels inside the server."""

import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import environ
from cryptography.fernet import Fernet
from django.core.exceptions import ImproperlyConfigured

from dashboard.config import home
from dashboard.config.restore_files import RESTORING

env = environ.Env()


def _address(name: str, *schemes: str) -> str:
    address: str = env.str(name, "")
    if address and not address.startswith(schemes):
        raise ImproperlyConfigured(f"{name} must start with {' or '.join(schemes[:2])}")
    return address


WATCHBILL_HOME = home.data_folder()
WATCHBILL_RESTORING = WATCHBILL_HOME / RESTORING
WATCHBILL_URL = _address("WATCHBILL_URL", "https://", "http://").rstrip("/")
if urlsplit(WATCHBILL_URL).path:
    raise ImproperlyConfigured("WATCHBILL_URL cannot have a path. Give Watchbill a host name of its own.")
WATCHBILL_SERVED_AT = "http://127.0.0.1:8000"  # For links, when there is no public address. `serve` corrects it.
REDIS_URL = _address("REDIS_URL", "redis://", "rediss://")
# Set outside the database, so that its administrator cannot turn them off.
WATCHBILL_CHECKPOINT_FOLDER: str = env.str("WATCHBILL_CHECKPOINT_FOLDER", "")
WATCHBILL_CHECKPOINT_URL: str = env.str("WATCHBILL_CHECKPOINT_URL", "")
WATCHBILL_SLACK_API = _address("WATCHBILL_SLACK_API", "https://", "http://") or "https://slack.com/api/"
SECRET_KEY = home.secret(WATCHBILL_HOME, "secret-key")
WATCHBILL_SEALING_KEY = home.secret(WATCHBILL_HOME, "sealing-key", lambda: Fernet.generate_key().decode())

# A wheel carries templates and static files inside this package. A checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
# The API's page needs only Ninja's files. As an installed app, it would have every command import Pydantic.
_NINJA = Path(getattr(find_spec("ninja"), "origin", "")).parent

INSTALLED_APPS = [
    "dashboard",
    "approvals",
    "sessions",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "django_htmx",
]
MIDDLEWARE = [
    "dashboard.web.api_errors.errors_as_json",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "csp.middleware.CSPMiddleware",
    "dashboard.web.submissions.middleware.remember_replies",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "sessions.web.access.middleware.AccessMiddleware",
    "dashboard.web.submissions.middleware.ActOnce",
    "dashboard.web.time_zones.viewer_time_zone",
]
ROOT_URLCONF = "dashboard.web.urls"
_LOADERS = ["django.template.loaders.filesystem.Loader", "django.template.loaders.app_directories.Loader"]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates", _NINJA / "templates"],
        "OPTIONS": {
            # As the partials' own app would set them, without its import of Django's admin site.
            "loaders": [("template_partials.loader.Loader", [("django.template.loaders.cached.Loader", _LOADERS)])],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "sessions.web.display",
                "template_partials.templatetags.partials",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "dashboard.web.navigation.navigation",
            ],
        },
    }
]
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
TIME_ZONE = "UTC"
USE_I18N = False

# The store

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES: dict[str, Any] = {
    "default": env.db_url("DATABASE_URL")
    if _address("DATABASE_URL", "postgres://", "postgresql://", "sqlite://")
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": WATCHBILL_HOME / "watchbill.sqlite3"}
}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    if (_moved := WATCHBILL_HOME / home.MOVED).exists():
        raise ImproperlyConfigured(f"The data has moved to PostgreSQL. Set DATABASE_URL, or delete {_moved}.")
    DATABASES["default"]["ENGINE"] = "dashboard.config.pooled_sqlite"
    DATABASES["default"]["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;",
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        "cached_statements": 512,
    }
else:
    DATABASES["default"]["CONN_HEALTH_CHECKS"] = True
    DATABASES["default"]["ENGINE"] = "dashboard.config.watched_postgresql"
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 10)
    DATABASES["default"]["OPTIONS"]["pool"] = {
        "min_size": 1,
        "max_size": 20,
        "timeout": 0.25,  # Then the backend finds out whether the server is down, and waits longer if it is not.
        # The pause between attempts doubles until they are given up, and could miss the server's return by minutes.
        "reconnect_timeout": 1,
    }

# Background work and live pages

CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
CELERY_BROKER_TRANSPORT = None if REDIS_URL else "dashboard.config.memory_broker:Transport"
# While Redis is unavailable, each wake-up would block its sender for six seconds. The sweeps make up for a lost one.
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {"max_retries": 0} | (
    {"socket_timeout": 5, "socket_connect_timeout": 5} if REDIS_URL else {}
)
# A task only wakes a worker, so none needs delivering again. Tracking them ends a worker if Redis goes in mid-task.
CELERY_BROKER_TRANSPORT_OPTIONS["ack_emulation"] = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None  # By default a worker ends after a hundred.
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CHANNEL_LAYERS: dict[str, Any] = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
if REDIS_URL:
    # Without a longer time-out, redis-py closes the connection of a socket that is idle for five seconds.
    _hosts = [{"address": REDIS_URL, "socket_timeout": 15}]
    CHANNEL_LAYERS = {"default": {"BACKEND": "channels_redis.core.RedisChannelLayer", "CONFIG": {"hosts": _hosts}}}
    # Sign-in limits and used codes. All servers share them, and they must hold while Redis is unavailable or after it
    # restarts. Past MAX_ENTRIES, some would be dropped before their time.
    _cache = {"LOCATION": "dashboard_cache", "OPTIONS": {"MAX_ENTRIES": 100_000}}
    CACHES = {"default": {"BACKEND": "django.core.cache.backends.db.DatabaseCache", **_cache}}

# Signing in

AUTH_USER_MODEL = "agent_sessions.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "sessions.web.access.adapter.InvitationOnly"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGOUT_REDIRECT_URL = LOGIN_URL
ACCOUNT_RATE_LIMITS = {"login": "60/m/ip", "login_failed": "10/m/ip,5/5m/key"}
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_FIELDS = ["username*", "password1*"]
MFA_ADAPTER = "sessions.web.access.adapter.SealedCodes"
MFA_TOTP_ISSUER = "Watchbill"
MFA_TOTP_TOLERANCE = 1  # A code that is typed just as it changes still works, once.
SOCIALACCOUNT_ADAPTER = "sessions.web.access.single_sign_on.InvitedOrLinked"
SOCIALACCOUNT_PROVIDERS: dict[str, Any] = {}
if _OIDC_ISSUER := _address("WATCHBILL_OIDC_ISSUER", "https://", "http://").rstrip("/"):
    INSTALLED_APPS.append("allauth.socialaccount.providers.openid_connect")
    _provider = {
        "provider_id": "sso",
        "name": env.str("WATCHBILL_OIDC_NAME", "single sign-on"),
        "client_id": env.str("WATCHBILL_OIDC_CLIENT_ID"),
        "secret": env.str("WATCHBILL_OIDC_CLIENT_SECRET"),
        "settings": {"server_url": f"{_OIDC_ISSUER}/.well-known/openid-configuration", "oauth_pkce_enabled": True},
    }
    SOCIALACCOUNT_PROVIDERS["openid_connect"] = {"APPS": [_provider], "SCOPE": ["openid", "profile"]}

# The browser's side

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if WATCHBILL_URL:
    ALLOWED_HOSTS.append(urlsplit(WATCHBILL_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [WATCHBILL_URL]
CSRF_FAILURE_VIEW = "dashboard.web.submissions.middleware.form_expired"
SESSION_COOKIE_NAME = "watchbill_session"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = WATCHBILL_URL.startswith("https:")
if WATCHBILL_URL.startswith("https:"):
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
# HSTS for subdomains, and preloading it, bind names that are not ours to decide on.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'none'"],
        "script-src": ["'self'"],
        "style-src": ["'self'", "'unsafe-inline'"],  # Plotly and the duration bars set styles inline.
        "img-src": ["'self'", "data:", "blob:"],
        "connect-src": ["'self'"],
        # Browsers check each redirect of a form, and an identity provider may hand on to any other.
        "form-action": ["'self'", "https:", urljoin(_OIDC_ISSUER, "/")] if _OIDC_ISSUER else ["'self'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}
DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 1024 * 1024
DATA_UPLOAD_MAX_NUMBER_FILES = 500  # Each is held open until the request ends.
FILE_UPLOAD_MAX_MEMORY_SIZE = 256 * 1024  # The rest of a body waits on disk, encrypted.
FILE_UPLOAD_HANDLERS = [
    "django.core.files.uploadhandler.MemoryFileUploadHandler",
    "dashboard.config.encrypted_bodies.EncryptingUploadHandler",
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static", _NINJA / "static"]
WHITENOISE_USE_FINDERS = True  # So that there is no collectstatic step.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

_JSON_LOGS = env.str("WATCHBILL_LOG_FORMAT", "") == "json"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "dashboard.config.logs.Plain"}, "json": {"()": "dashboard.config.logs.Json"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json" if _JSON_LOGS else "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        # Apprise's warnings quote a destination's address, which holds its token.
        "apprise": {"level": "CRITICAL"},
    },
}
