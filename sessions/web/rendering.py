from collections.abc import Mapping

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers, patch_vary_headers

from sessions.domain.lenient import printable


def render(request: HttpRequest, template: str, context: Mapping[str, object], status: int = 200) -> HttpResponse:
    """Render a template like Django's own, but safe for the NULs and lone surrogates that agents write."""
    response = HttpResponse(printable(render_to_string(template, context, request)), status=status)
    patch_vary_headers(response, ["HX-Request"])
    add_never_cache_headers(response)
    return response
