"""Whether this server can take a write, for load balancers and monitors."""

import os
from tempfile import TemporaryFile

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse

from dashboard.config.outages import DATABASE_UNAVAILABLE, DISK_FULL, outage_behind
from sessions.access.models import Project
from sessions.infrastructure.errors import error_body
from sessions.infrastructure.full_disk import disk_is_full

ROOM_NEEDED = 256 * 1024
REDIS_SECONDS = 0.5
REDIS_UNAVAILABLE = "Redis cannot be reached, so background work and live pages wait."


@login_not_required
def health(request: HttpRequest) -> HttpResponse:
    try:
        Project.objects.exists()
        _write_a_file()
    except Error as error:
        return (outage_behind(error) or DATABASE_UNAVAILABLE).as_json()
    except OSError as error:
        if disk_is_full(error):
            return DISK_FULL.as_json()
        return JsonResponse(error_body(503, f"The data folder cannot be written: {error.strerror}."), status=503)
    # Still 200, or a load balancer would drop every server although they all capture and decide without Redis.
    return JsonResponse({"status": "ok"} | ({"warnings": [REDIS_UNAVAILABLE]} if _redis_is_away() else {}))


def _write_a_file() -> None:
    """Try the data folder with a real write.

    The count of free blocks would miss a quota, or a disk that has become read-only.
    """
    with TemporaryFile(dir=settings.WATCHBILL_HOME) as file:
        file.write(os.urandom(ROOM_NEEDED))  # Zeros take no room on a file system that compresses.


def _redis_is_away() -> bool:
    if not settings.REDIS_URL:
        return False
    from redis import Redis, RedisError

    try:
        with Redis.from_url(
            settings.REDIS_URL, socket_timeout=REDIS_SECONDS, socket_connect_timeout=REDIS_SECONDS
        ) as redis:
            return not redis.ping()
    except RedisError:
        return True
