"""What identifies a call, and the calls that OpenAI is waiting on."""

from collections.abc import Iterable
from typing import Any

from django.utils.crypto import salted_hmac

from approvals.models import ApprovalRequest
from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.domain.call_ids import is_provider_call_id
from sessions.projections.models import Session

CALL_KINDS = ("function", "mcp", "command")


def digest_of(tool: str, arguments: Any) -> str:
    """Return a call's digest. It is keyed, so that it cannot confirm a guess at arguments that have been erased."""
    return salted_hmac("watchbill.call", exact_json.canonical([tool, arguments]), algorithm="sha256").hexdigest()


def call_identity(session_id: str, call_id: str) -> tuple[str, str]:
    """Return a key that is equal for equal calls.

    A provider's id names one call in the whole project, and any other only in its session.
    """
    return "" if is_provider_call_id(call_id) else session_id, call_id


def sessions_of(project: Project, requests: Iterable[ApprovalRequest]) -> dict[str, Session]:
    return {each.key: each for each in project.sessions.filter(key__in={each.session_id for each in requests})}
