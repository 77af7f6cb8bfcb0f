"""Where a project's alerts go, and which of them each destination takes."""

from collections.abc import Collection
from contextlib import suppress

from django.db import transaction

from sessions.access.models import Project
from sessions.domain.exact_json import Json
from sessions.infrastructure.encryption import decrypt, encrypt
from sessions.infrastructure.errors import Refused
from sessions.log.segments import log_administration
from sessions.outbox.alert_services import service_of
from sessions.outbox.alerts import alerts_of
from sessions.outbox.models import AlertKind, Destination


@transaction.atomic
def add_destination(
    project: Project,
    name: str,
    url: str,
    *,
    kinds: Collection[str] = (),
    groups: Collection[str] = (),
    url_env: str = "",
    by: str,
) -> Destination:
    service, route = service_of(url), checked_route(project, kinds, groups)
    log_administration(project, "alerts.destination_added", by=by, name=name, service=service, **_logged(route))
    return project.destinations.create(name=name, service=service, sealed_url=encrypt(url), url_env=url_env, **route)


@transaction.atomic
def change_destination(
    destination: Destination,
    *,
    url: str = "",
    url_env: str = "",
    kinds: Collection[str],
    groups: Collection[str],
    by: str,
) -> bool:
    """Return whether that changed anything. With no `url` it keeps its address."""
    route = checked_route(destination.project, kinds, groups)
    changes: Json = {name: value for name, value in route.items() if value != getattr(destination, name)}
    if url_env not in ("", destination.url_env):
        changes["url_env"] = url_env
    if moved := bool(url) and not has_address(destination, url):
        changes |= {"service": service_of(url), "sealed_url": encrypt(url), "failing": False, "last_sent_at": None}
    if changes:
        vars(destination).update(changes)
        destination.save(update_fields=list(changes))
        about = {"name": destination.name, "service": destination.service, "new_address": moved, **_logged(route)}
        log_administration(destination.project, "alerts.destination_changed", by=by, **about)
    return bool(changes)


def has_address(destination: Destination, url: str) -> bool:
    with suppress(Refused):  # One that was encrypted with a lost key can only be replaced.
        return decrypt(destination.sealed_url) == url
    return False


def checked_route(project: Project, kinds: Collection[str], groups: Collection[str]) -> dict[str, list[str]]:
    """Check a route, and return it in the order in which it is stored, so that equal routes compare equal."""
    if unknown := sorted(set(kinds) - set(AlertKind.values)):
        raise Refused(f"{unknown[0]!r} is not a kind of alert. Choose from {', '.join(AlertKind.values)}.")
    if unknown := sorted(set(groups) - set(project.groups.values_list("name", flat=True))):
        raise Refused(f"There is no reviewer group named {unknown[0]!r}.")
    return {"kinds": [kind for kind in AlertKind.values if kind in kinds], "groups": sorted(set(groups))}


def _logged(route: dict[str, list[str]]) -> Json:
    return {name: chosen or "all" for name, chosen in route.items()}


@transaction.atomic
def remove_destination(destination: Destination, *, by: str) -> None:
    log_administration(destination.project, "alerts.destination_removed", by=by, name=destination.name)
    alerts_of(destination.project).filter(subject=destination.pk).delete()
    destination.delete()


def is_routed(project: Project, kind: AlertKind) -> bool:
    return any(destination.takes(kind, ()) for destination in project.destinations.all())


def unrouted(project: Project, destinations: Collection[Destination]) -> list[str]:
    """Return the alerts that none of these would get, in words."""
    groups, missed = [group.name for group in project.groups.all()], []
    for kind in AlertKind.values:
        takers = [each for each in destinations if each.takes(kind, ())]
        if not takers:
            missed.append(kind)
        elif kind in (AlertKind.APPROVAL, AlertKind.OUTCOME):
            missed += [f"{kind} for {name}" for name in groups if not any(each.takes(kind, [name]) for each in takers)]
    return missed
