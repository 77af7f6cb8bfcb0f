from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404

from sessions.domain.lenient import identifier
from sessions.web.access.middleware import ProjectRequest
from sessions.web.sessions.selection import blocks_of
from sessions.web.sessions.session import find_session


def download(request: ProjectRequest, session_id: str) -> HttpResponse:
    """The whole of a block that is too long to show."""
    item = get_object_or_404(find_session(request, session_id).items, key=identifier(request.GET.get("step")))
    for number, block in enumerate(blocks_of(item)):
        if str(number) == request.GET.get("block"):
            return attachment(block.text.encode(errors="backslashreplace"), "step.txt")
    raise Http404


def attachment(content: bytes, name: str) -> HttpResponse:
    """Never shown in the browser, where an agent's text could pass for one of our pages."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return HttpResponse(content, "application/octet-stream", headers=headers)
