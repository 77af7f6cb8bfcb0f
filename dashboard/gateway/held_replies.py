"""Keep a reply while its calls await decisions, so that a retry can take it over. These run on a database thread."""

import secrets
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.crypto import salted_hmac

from dashboard.gateway.admission import Admitted
from dashboard.gateway.continuing import require_not_erased
from dashboard.gateway.models import GatewayProcess, HeldReply
from dashboard.gateway.progress import Progress, Round
from sessions.domain import exact_json
from sessions.infrastructure import sql
from sessions.infrastructure.encryption import decrypt, encrypt

HEARTBEAT = timedelta(seconds=2)
DEAD_AFTER = 3 * HEARTBEAT
"""A process that has not been heard from for this long has died."""


@dataclass(frozen=True)
class Hold:
    pk: int
    holder: str

    def abandon(self) -> None:
        """Record that its caller has hung up."""
        HeldReply.objects.filter(pk=self.pk, holder=self.holder).update(left_at=timezone.now())

    def end(self) -> bool:
        """Return False if another caller has it now, or it was given up."""
        return bool(HeldReply.objects.filter(pk=self.pk, holder=self.holder).delete()[0])


def fingerprint_of(admitted: Admitted, path: str, body: bytes) -> str:
    labels = admitted.session_id, admitted.requested_by, admitted.metadata, admitted.place
    about = exact_json.dumps([admitted.key.pk, admitted.upstream.pk, path, *labels])
    return salted_hmac("watchbill.retry", about.encode() + body, algorithm="sha256").hexdigest()


@transaction.atomic
def hold(admitted: Admitted, fingerprint: str, progress: Progress, process_id: str) -> Hold:
    require_not_erased(admitted.project, progress.response_id)
    record_heartbeat(process_id)
    sealed = encrypt(exact_json.dumps(asdict(progress)))
    fields = {"fingerprint": fingerprint, "response_id": progress.response_id, "sealed_progress": sealed}
    row = admitted.project.held_replies.create(**fields, holder=secrets.token_hex(16), process_id=process_id)
    return Hold(row.pk, row.holder)


def take_over(fingerprint: str, process_id: str) -> tuple[Hold, Progress] | None:
    for row in HeldReply.objects.filter(abandoned(timezone.now(), DEAD_AFTER), fingerprint=fingerprint).order_by("pk"):
        record_heartbeat(process_id)
        taken = {"holder": (holder := secrets.token_hex(16)), "process_id": process_id, "left_at": None}
        if HeldReply.objects.filter(pk=row.pk, holder=row.holder).update(**taken):
            return Hold(row.pk, holder), progress_in(row)
    return None


def is_held(fingerprint: str) -> bool:
    return bool(sql.fetch(f"SELECT 1 FROM {HeldReply._meta.db_table} WHERE fingerprint = %s LIMIT 1", fingerprint))


def may_be_abandoned(fingerprint: str, process_id: str, since: datetime) -> bool:
    """Whether a process that holds such a reply has been silent ever since, as one that was just killed is."""
    others = HeldReply.objects.filter(fingerprint=fingerprint).exclude(process_id=process_id)
    return GatewayProcess.objects.filter(id__in=others.values("process_id"), heard_at__lt=since).exists()


def abandoned(left_before: datetime, silent_for: timedelta) -> Q:
    living = GatewayProcess.objects.filter(heard_at__gt=timezone.now() - silent_for)
    return Q(left_at__lte=left_before) | ~Q(process_id__in=living.values("id"))


def record_heartbeat(process_id: str) -> None:
    row = GatewayProcess(id=process_id, heard_at=timezone.now())
    GatewayProcess.objects.bulk_create([row], update_conflicts=True, unique_fields=["id"], update_fields=["heard_at"])


def progress_in(row: HeldReply) -> Progress:
    kept = exact_json.loads(decrypt(row.sealed_progress))
    return Progress(**kept | {"earlier": [Round(**each) for each in kept["earlier"]]})
