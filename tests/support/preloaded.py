"""What the fork server loads: Watchbill with its pages, and the libraries that it imports on first use.

Nothing here may keep a setting, since each process has its own.
"""

import gc
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import celpy
import django
import openai
from django.conf import settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.cache import caches
from django.db import connections
from django.template import engines
from django.urls import reverse
from django.utils.functional import empty
from genai_prices.data_snapshot import get_snapshot

MODULES = """
    approvals.slack.listening approvals.tasks dashboard.gateway.application dashboard.management.base dashboard.tasks
    dashboard.web.long_poll dashboard.web.sockets sessions.connectors.follower sessions.domain.packing sessions.tasks

    apprise celery.app.base celery.beat celery.worker django.core.management.commands.migrate
    django.db.backends.postgresql.base fpdf genai_prices.data httpx2 jwt kombu.transport.redis openai.resources
    openai.resources.beta.agents plotly.graph_objects psycopg_pool pytest redis.asyncio standardwebhooks tqdm uvicorn
    uvicorn.protocols.http.httptools_impl uvicorn.protocols.websockets.auto uvloop whitenoise.middleware
"""


def forget_settings():
    """In a forked process. The command then reads them from its own environment."""
    del sys.modules["dashboard.settings"]
    settings._wrapped = empty
    for handler in (connections, caches):
        vars(handler).pop("settings", None)
        handler.__init__()
    tempfile.tempdir = None


def _load_watchbill():
    home = tempfile.mkdtemp(prefix="fork-server-", dir=os.environ.get("WATCHBILL_TEST_FOLDER"))
    os.environ.update(WATCHBILL_HOME=home, DJANGO_SETTINGS_MODULE="dashboard.settings")
    django.setup()
    for name in MODULES.split():
        import_module(name)
    reverse("home")
    for template in (folder := Path(settings.TEMPLATES[0]["DIRS"][0])).rglob("*.html"):
        engines["django"].get_template(str(template.relative_to(folder)))
    assert "sessions.infrastructure.celery_app" not in sys.modules, "Celery would keep these settings."


gc.disable()
_load_watchbill()

# These load more on first use.
celpy.Environment()
get_snapshot()
_ = openai.AsyncOpenAI(api_key="unused").beta.agents.sessions.with_raw_response

PBKDF2PasswordHasher.iterations = 1  # The real million take a fifth of a second for each account and each sign-in.
gc.freeze()  # Or each process's first collection would copy all of this memory.
gc.enable()
