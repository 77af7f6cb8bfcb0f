"""Erase what approvals hold of a session's content."""

from django.db.models import QuerySet

from approvals.core.tallies import erase_tallies
from approvals.core.transitions import locked, update, withdraw
from approvals.models import UNRELEASED, ApprovalRequest, Decision, Edit, Status
from sessions.domain import exact_json
from sessions.domain.call_ids import is_provider_call_id
from sessions.outbox.alerts import erase_alerts
from sessions.projections.models import Session


def requests_of(session: Session) -> QuerySet[ApprovalRequest]:
    # A join leaves a request under its old id if the session already has one for a call of that name.
    return session.project.approval_requests.filter(session_id__in=_names_of(session))


def _names_of(session: Session) -> list[str]:
    return [session.key, *session.project.aliases.filter(session_key=session.key).values_list("key", flat=True)]


def erase_requests(session: Session) -> None:
    """Withdraw a session's open requests, and empty the content of them all.

    Who decided what stays. The caller holds the session's lock.
    """
    requests = requests_of(session)
    for request in requests.filter(status__in=UNRELEASED):
        withdraw(request, "Its session was erased.")
    for request in requests.prefetch_related("policy"):
        if request.shown:  # By its link, since the request may have been in another session when the alert was raised.
            erase_alerts(session.project, request.id)
    emptied = dict.fromkeys(
        ("sealed_arguments", "sealed_text", "requested_by", "reason", "claim_digest", "digest", "masked_digest"), ""
    )
    requests.update(**emptied, **dict.fromkeys(("arguments_json", "metadata_json", "output_json"), "null"))
    requests.update(later_askers_json="[]", limits_json="[]")
    requests.filter(status=Status.DENIED).update(refusal="This call was denied.")
    Decision.objects.filter(request__in=requests).update(reason="")
    Edit.objects.filter(request__in=requests).update(replaced_json="null")
    _erase_from_other_requests(session)
    # Last, because an ask in one of those other sessions holds its session while it waits for the tallies.
    erase_tallies(session.project, requests, _names_of(session))


def _erase_from_other_requests(session: Session) -> None:
    """Erase what requests in other sessions hold of this one.

    Its calls can have requests under other names. An open one is withdrawn, as it would be judged on fewer facts.
    """
    project, metadata = session.project, session.facts.metadata
    names = set(_names_of(session))
    others = project.approval_requests.exclude(session_id=session.key)
    recorded = others.filter(call_id__in=session.items.exclude(call_id="").values("call_id"))
    touched = {each for each in recorded if is_provider_call_id(each.call_id)}
    touched.update(others.filter(status__in=UNRELEASED, listed_in=session.key))
    for name in names:
        asked_again = others.exclude(later_askers_json="[]").filter(later_askers_json__contains=name)
        touched.update(each for each in asked_again if any(asker["session_id"] == name for asker in each.askers[1:]))
    for request in sorted(touched, key=lambda each: each.session_id):
        with locked(request):
            if request.status in UNRELEASED:
                withdraw(request, "A session that it depends on was erased.")
            first, *later = request.askers
            kept = [asker for asker in later if asker["session_id"] not in names]
            update(request, later_askers_json=exact_json.dumps(kept))
            if metadata and first["metadata"] == metadata:  # It is copied from the capture if the asker gives none.
                update(request, metadata_json="null", limits_json="[]")
