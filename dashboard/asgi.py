import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
django.setup(set_prefix=False)

# These import models, so Django must be set up first.
from channels.auth import AuthMiddlewareStack  # noqa: E402
from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402
from django.urls import path, re_path  # noqa: E402

from dashboard.config.back_pressure import BackPressure  # noqa: E402
from dashboard.config.body_limit import BodyLimit  # noqa: E402
from dashboard.config.encrypted_bodies import EncryptingASGIHandler  # noqa: E402
from dashboard.config.finish_forms import FinishForms  # noqa: E402
from dashboard.config.otlp_errors import OtlpErrors  # noqa: E402
from dashboard.config.outages import AnswerOutages  # noqa: E402
from dashboard.gateway.application import Gateway  # noqa: E402
from dashboard.web.long_poll import LongPoll  # noqa: E402
from dashboard.web.small_batches import SmallBatches  # noqa: E402
from dashboard.web.sockets import NoSuchSocket, ProjectSocket  # noqa: E402

pages = EncryptingASGIHandler()
sockets = [path("p/<slug:project>/live/", ProjectSocket.as_asgi()), re_path("", NoSuchSocket.as_asgi())]
http = Gateway(BodyLimit(LongPoll(BackPressure(SmallBatches(FinishForms(pages))))))
router = ProtocolTypeRouter({"http": http, "websocket": AuthMiddlewareStack(URLRouter(sockets))})
application = OtlpErrors(AnswerOutages(router))
