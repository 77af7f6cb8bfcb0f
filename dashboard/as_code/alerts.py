"""The `alerts` section. An address is a secret: the file names a variable, and only the command reads it."""

import re
from collections.abc import Iterator

from yaml import Node

from approvals.policy.nodes import Reader, line_of, one_of, refuse
from dashboard.as_code import nodes
from dashboard.as_code.document import Section, variable_name
from dashboard.as_code.plan import Plan, require_valid
from dashboard.as_code.writing import inline, listed
from sessions.access.models import Project
from sessions.changes.kinds import Kind, register
from sessions.domain.exact_json import Json
from sessions.domain.lenient import label
from sessions.infrastructure.encryption import mark_of
from sessions.infrastructure.errors import Conflict, Refused
from sessions.outbox.alert_services import service_of
from sessions.outbox.destinations import add_destination, change_destination, has_address, remove_destination
from sessions.outbox.models import AlertKind, Destination
from sessions.web.alerts import DestinationForm

_EXAMPLE = "`{name: Operations, url_env: OPS_WEBHOOK}`"


def export(project: Project) -> str:
    stored = list(project.destinations.order_by("pk"))
    names = [each.name for each in stored]
    # The page lets destinations share a name, and then only an id says whose address is meant.
    return listed("alerts", (_entry(each) | ({"id": each.pk} if names.count(each.name) > 1 else {}) for each in stored))


def plan(plan: Plan, section: Section) -> None:
    stored, seen = list(plan.project.destinations.order_by("pk")), dict[object, Node]()
    for node in nodes.items(section.value):
        destination = _matching_destination(node, entry := _read(node), stored)
        if (identity := destination or entry["name"]) in seen:
            refuse(node, f"this destination is on line {line_of(seen[identity])} already")
        seen[identity] = node
        route = {name: sorted(entry.get(name, ())) for name in ("kinds", "groups")}
        route["url_env"] = entry.get("url_env", destination.url_env if destination else "")
        url = _new_address(plan, node, entry, destination)
        if url or destination is None or route != _route(destination):
            plan.add(node, _SET.step(destination=destination and destination.pk, name=entry["name"], url=url, **route))
    for destination in stored:
        if destination not in seen:
            plan.add(section.key, _REMOVE.step(destination=destination.pk, name=destination.name))


def _read(node: Node) -> Json:
    for name, key, _ in nodes.pairs(node, _EXAMPLE):
        if name == "url":
            refuse(key, "an address is a secret. Put it in an environment variable, and name that in `url_env`")
    readers: dict[str, Reader] = {
        "name": nodes.text,
        "url_env": variable_name,
        "kinds": lambda each: nodes.one_or_more(each, one_of(AlertKind.values)),
        "groups": lambda each: nodes.one_or_more(each, _group_name),
        "id": nodes.whole_number,
    }
    return nodes.fields(node, readers, _EXAMPLE, required=["name"])


def _group_name(node: Node) -> str:
    """Read a group's name.

    It is checked here, since the refusal of an unknown group repeats it, and this could be a pasted address.
    """
    return name if re.fullmatch(r"[\w-]+", name := nodes.text(node)) else refuse(node, "expected a group's name")


def _matching_destination(node: Node, entry: Json, stored: list[Destination]) -> Destination | None:
    found = [each for each in stored if each.name == entry["name"] and each.pk == entry.get("id", each.pk)]
    if len(found) > 1:
        refuse(node, f"{len(found)} destinations have this name. Add the `id` that an export gives it")
    if "id" in entry and not found:
        refuse(node, "no destination has this name and this `id`. For a new one, leave the `id` out")
    return found[0] if found else None


def _new_address(plan: Plan, node: Node, entry: Json, destination: Destination | None) -> str:
    """Return the destination's new address, or nothing if it keeps the one that it has."""
    if (variable := entry.get("url_env")) is None:
        return "" if destination else refuse(node, "this destination is new, so it needs `url_env`")
    if not (url := plan.secrets.get(variable, "").strip()):
        if not (destination and destination.url_env == variable):
            refuse(node, f"{variable} has no value. Set it where you run `watchbill config`")
        plan.warn(node, f"{variable} has no value, so {label(destination.name)} keeps the address that it has")
        return ""
    if destination and has_address(destination, url):
        return ""
    if not (url.isprintable() and _is_address(url)):
        refuse(node, f"{variable} does not hold an address that alerts can go to, such as https://…")
    return url


def _is_address(url: str) -> bool:
    try:
        return bool(service_of(url))
    except Refused:
        return False


def _route(destination: Destination) -> Json:
    return {"url_env": destination.url_env, "kinds": sorted(destination.kinds), "groups": sorted(destination.groups)}


def _entry(destination: Destination) -> Json:
    return {"name": destination.name} | {name: value for name, value in _route(destination).items() if value}


class _OfDestination(Kind):
    """`destination` is the id of the one to change or remove."""

    def state(self, project: Project, arguments: Json) -> str:
        which = {"pk": arguments["destination"]} if arguments["destination"] else {"name": arguments["name"]}
        lines = []
        for each in project.destinations.filter(**which).order_by("pk"):
            lines += [inline(_entry(each)), f"Service: {each.service}"]
            lines += [f"Address: secret, mark {mark_of(each.sealed_url)}"]
        return "\n".join(lines)

    def stored(self, project: Project, arguments: Json) -> Destination:
        if destination := project.destinations.filter(pk=arguments["destination"]).first():
            return destination
        raise Conflict("That destination has been removed meanwhile.")


class SetDestination(_OfDestination):
    name = "alerts.set"

    def title(self, arguments: Json) -> str:
        return f"{'Change the' if arguments['destination'] else 'Add a'} route of alerts to {label(arguments['name'])}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        route = {name: arguments[name] for name in ("url", "url_env", "kinds", "groups")}
        if arguments["url"]:
            require_valid(DestinationForm(project, {name: arguments[name] for name in ("name", "url")}), url="url_env")
        if arguments["destination"]:
            change_destination(self.stored(project, arguments), **route, by=by)
        else:
            add_destination(project, arguments["name"], **route, by=by)

    def cautions(self, project: Project, arguments: Json) -> Iterator[str]:
        if arguments["destination"] and arguments["url"]:
            yield f"Alerts to {label(arguments['name'])} go to a new address, from {arguments['url_env']}."


class RemoveDestination(_OfDestination):
    name = "alerts.remove"

    def title(self, arguments: Json) -> str:
        return f"Remove the route of alerts to {label(arguments['name'])}"

    def apply(self, project: Project, arguments: Json, by: str) -> None:
        remove_destination(self.stored(project, arguments), by=by)


_SET = register(SetDestination())
_REMOVE = register(RemoveDestination())
