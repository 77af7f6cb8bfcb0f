"""What the fork server imports: the slow libraries, where they do not read Django's settings on import."""

import gc
from importlib import import_module

LIBRARIES = """
    apprise celery.app.base celery.beat celery.worker celpy channels.layers cryptography.fernet
    cryptography.hazmat.primitives.asymmetric.ed25519 cryptography.x509 django.contrib.auth.hashers
    django.core.handlers.asgi django.core.mail django.core.management.commands.migrate django.db.backends.postgresql.base
    django.db.backends.sqlite3.base django.db.migrations.executor django.forms django.template.defaulttags django.test
    django.views.generic environ fido2.server filelock fpdf genai_prices.data httpx2 jwt kombu.transport.redis openai
    openai.resources openai.resources.beta.agents platformdirs plotly.graph_objects prometheus_client psycopg_pool
    pydantic pytest redis.asyncio requests standardwebhooks tqdm uvicorn uvicorn.protocols.http.httptools_impl
    uvloop websockets.legacy.server yaml zstandard
"""

for name in LIBRARIES.split():
    import_module(name)
gc.freeze()  # Or each process's first collection would copy all of this memory.
