"""A request's arguments as they are shown and logged, with secrets masked, and as they are run."""

from typing import Any

from approvals.calls import digest_of
from approvals.models import ApprovalRequest
from sessions.audit.redaction import Redactor, without_tags
from sessions.errors import Conflict
from sessions.formats import exact_json
from sessions.sealing import seal, unseal


def columns_for(request: ApprovalRequest, arguments: Any, revision: int) -> dict[str, Any]:
    masked = Redactor(request.project).mask(arguments)
    # Bound to its request, so that one's secrets cannot be copied into another's row.
    sealed = "" if masked == arguments else seal(exact_json.dumps([request.id, revision, arguments]))
    return {"arguments_json": exact_json.dumps(masked), "sealed_arguments": sealed, "revision": revision}


def real_arguments(request: ApprovalRequest) -> Any:
    if not request.sealed_arguments:
        return request.arguments
    *belongs_to, arguments = exact_json.loads(unseal(request.sealed_arguments))
    if belongs_to != [request.id, request.revision]:
        raise Conflict("This request's arguments have been tampered with.")
    return arguments


def with_secrets_of(request: ApprovalRequest, edited: Any) -> Any:
    """A mark that an editor leaves in place stands for the secret behind it."""
    redactor = Redactor(request.project)
    redactor.mask(real_arguments(request))
    return redactor.unmask(edited)


def masked_digest(tool: str, masked_arguments: Any) -> str:
    return digest_of(tool, exact_json.loads(without_tags(exact_json.dumps(masked_arguments))))
