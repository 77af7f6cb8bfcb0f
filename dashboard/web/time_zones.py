from collections.abc import Callable
from urllib.parse import unquote

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from sessions.infrastructure.days import find_zone


def viewer_time_zone(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Show times in the zone that the viewer's browser has put in a cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        with timezone.override(find_zone(unquote(request.COOKIES.get("watchbill_zone", "UTC")))):
            return get_response(request)

    return middleware
