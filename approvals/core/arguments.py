"""A request's arguments as they are shown and logged, with secrets masked, and as they are run."""

import json
from typing import Any

from approvals.core.calls import digest_of
from approvals.models import ApprovalRequest
from approvals.policy.facts import same_tool
from sessions.domain import exact_json
from sessions.domain.exact_json import parsed
from sessions.domain.marks import without_tags
from sessions.infrastructure.encryption import decrypt, encrypt
from sessions.infrastructure.errors import Conflict
from sessions.ingest.redaction import Redactor


def columns_for(request: ApprovalRequest, arguments: Any, revision: int) -> dict[str, Any]:
    masked = Redactor(request.project).mask(arguments)
    # Bound to its request, so that one's secrets cannot be copied into another's row.
    sealed = "" if masked == arguments else encrypt(exact_json.dumps([request.id, revision, arguments]))
    return {"arguments_json": exact_json.dumps(masked), "sealed_arguments": sealed, "revision": revision}


def real_arguments(request: ApprovalRequest) -> Any:
    if not request.sealed_arguments:
        return request.arguments
    *belongs_to, arguments = exact_json.loads(decrypt(request.sealed_arguments))
    if belongs_to != [request.id, request.revision]:
        raise Conflict("This request's arguments have been tampered with.")
    return arguments


def as_object(sent: Any) -> Any:
    """Return arguments as an object, if they are one in any form.

    OpenAI gives a call's arguments as a string of JSON, which applications pass on.
    """
    return arguments if isinstance(arguments := parsed(sent), dict) else sent


def sealed_text_of(sent: Any) -> str:
    return "" if as_object(sent) is sent else encrypt(exact_json.dumps(sent))


def released_arguments(request: ApprovalRequest) -> Any:
    """Return the arguments in the form that they came in, and in the very text unless that is ambiguous."""
    arguments = real_arguments(request)
    if not request.sealed_text:
        return arguments
    sent = exact_json.loads(decrypt(request.sealed_text))
    same = exact_json.canonical(as_object(sent)) == exact_json.canonical(arguments)
    return sent if same and not _repeats_a_key(sent) else exact_json.dumps(arguments)


def _repeats_a_key(text: str) -> bool:
    """Whether an object in this JSON has a key twice. Parsers differ on which of its values wins."""
    objects: list[list[tuple[str, Any]]] = []
    json.loads(text, object_pairs_hook=objects.append)
    return any(len(dict(pairs)) < len(pairs) for pairs in objects)


def with_secrets_of(request: ApprovalRequest, edited: Any) -> Any:
    """Put the request's secrets back into edited arguments.

    A mark that an editor leaves in place stands for the secret behind it.
    """
    redactor = Redactor(request.project)
    redactor.mask(real_arguments(request))
    return redactor.unmask(edited)


def changes_more_than(editable: list[str] | None, before: Any, after: Any) -> bool:
    def fixed_part(arguments: Any) -> Any:
        if not isinstance(arguments, dict):
            return arguments
        return {name: value for name, value in arguments.items() if name not in (editable or ())}

    return editable is not None and exact_json.canonical(fixed_part(before)) != exact_json.canonical(fixed_part(after))


def masked_digest(tool: str, masked_arguments: Any) -> str:
    return digest_of(tool, parsed(exact_json.loads(without_tags(exact_json.dumps(masked_arguments)))))


def is_request_for(request: ApprovalRequest, tool: str, masked_arguments: Any) -> bool:
    """Whether it was opened for the call that a capture shows."""
    return same_tool(tool, request.tool) and masked_digest(request.tool, masked_arguments) == request.masked_digest
