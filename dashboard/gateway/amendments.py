"""Keep what later requests must have added, since the model has seen calls that the application has not."""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import islice

from django.db import transaction
from django.utils.crypto import salted_hmac

from dashboard.gateway.continuing import require_not_erased
from dashboard.gateway.models import Amendment
from sessions.access.models import Project
from sessions.domain import exact_json
from sessions.domain.exact_json import Json
from sessions.domain.lenient import mapping, sequence
from sessions.formats.openai_blocks import joined_text
from sessions.formats.response_objects import is_the_applications
from sessions.infrastructure import sql
from sessions.infrastructure.encryption import decrypt, encrypt

_ANCHORS_PER_QUERY = 5000
_CONTEXT_FIELDS = ("instructions", "prompt", "previous_response_id", "conversation", "user", "safety_identifier")


def save_amendments(project: Project, response_id: str, patches: Mapping[str, Json]) -> None:
    if not patches:
        return
    rows = [
        Amendment(
            project=project,
            anchor=_keyed(anchor),
            response_id=response_id,
            sealed_patch=encrypt(exact_json.dumps(patch)),
        )
        for anchor, patch in patches.items()
    ]
    replaced = ["response_id", "sealed_patch"]
    with transaction.atomic():
        require_not_erased(project, response_id)
        Amendment.objects.bulk_create(
            rows, update_conflicts=True, unique_fields=["project", "anchor"], update_fields=replaced
        )


def find_amendments(project: Project, anchors: Iterable[str]) -> dict[str, Json]:
    """Return the amendments for these anchors. `anchors` is not read unless the project has any."""
    found, remaining = dict[str, Json](), iter(anchors)
    if not sql.fetch(f"SELECT 1 FROM {Amendment._meta.db_table} WHERE project_id = %s LIMIT 1", project.pk):
        return found
    while chunk := {_keyed(anchor): anchor for anchor in islice(remaining, _ANCHORS_PER_QUERY)}:
        for row in sql.select(Amendment, "project_id = %s AND anchor IN %s", project.pk, list(chunk)):
            found[chunk[row.anchor]] = exact_json.loads(decrypt(row.sealed_patch))
    return found


def find_amendment(project: Project, anchor: str) -> Json:
    return find_amendments(project, [anchor]).get(anchor, {})


def delete_amendments(project: Project, anchors: Iterable[str]) -> None:
    project.amendments.filter(anchor__in=map(_keyed, anchors)).delete()


def context_digests(key_id: int, request: Json, history: Iterable[Json]) -> Iterator[str]:
    """Yield, before each entry and after the last, a digest of all that the application has said so far.

    It stands in for the provider's ids where there are none, so that nobody is given another's denied call.
    """
    said = sha256(exact_json.canonical([key_id, *map(request.get, _CONTEXT_FIELDS)]).encode())
    for entry in history:
        yield said.hexdigest()
        if entry.get("role") in ("tool", "function") or is_the_applications(entry):
            content = entry.get("content") or entry.get("output")
            attached = [part for part in sequence(content) if "text" not in mapping(part)]
            said.update(exact_json.canonical([joined_text(content), attached]).encode())
    yield said.hexdigest()


def _keyed(anchor: str) -> str:
    return salted_hmac("watchbill.amendment", exact_json.dumps(anchor), algorithm="sha256").hexdigest()
