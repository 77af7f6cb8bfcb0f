"""The simulated service's routes, under /v1/agents/sessions."""

from itertools import takewhile

from dashboard.demo.simulator.script import Agent
from dashboard.demo.simulator.service import ApiError, Service
from dashboard.demo.simulator.session import SimulatedSession
from sessions.domain.exact_json import Json


def read(service: Service, path: list[str], query: dict[str, str]) -> Json | bytes:
    if not path:
        return _page([session.object for session in service.sessions.values()], query, service)
    session = service.find(path[0])
    match path[1:]:
        case []:
            return session.object
        case ["turns"]:
            return _page(_turns(service, session, None), query, service)
        case ["turns", turn_id]:
            return _one(_turns(service, session, None), turn_id)
        case ["items"]:
            return _page(_items(session, _turns(service, session, None)), query, service)
        case ["turns", turn_id, "items"]:
            return _page(_items(session, [_one(_turns(service, session, None), turn_id)]), query, service)
        case ["subagents"]:
            return _page(session.subagents, query, service)
        case ["subagents", subagent_id, "turns"]:
            return _page(_turns(service, session, subagent_id), query, service)
        case ["subagents", subagent_id, "items"]:
            return _page(_items(session, _turns(service, session, subagent_id)), query, service)
        case ["subagents", subagent_id, "turns", turn_id, "items"]:
            return _page(_items(session, [_one(_turns(service, session, subagent_id), turn_id)]), query, service)
        case ["artifacts"]:
            return _page(session.artifacts, query, service)
        case ["artifacts", artifact_id, "content"]:
            return session.files[_one(session.artifacts, artifact_id)["id"]]
        case ["outcomes", _, "evaluations"]:
            return _page(session.evaluations, query, service)
        case ["traces"]:
            return _traces(service, session, query)
    raise ApiError(404, "not_found_error", "The simulator has no such route.")


def create_session(service: Service, body: Json) -> SimulatedSession:
    described, environment = body.get("agent", {}), body["environment"]
    agent = Agent(
        described.get("name", "agent"),
        described.get("model", "gpt-6-sol"),
        described.get("instructions", ""),
        environment.get("container_size", "medium") if environment["type"] == "openai_hosted" else None,
        described.get("tools", []),
    )
    return service.create(agent, body.get("metadata"))


def _turns(service: Service, session: SimulatedSession, subagent_id: str | None) -> list[Json]:
    return [service.read_turn(session, turn) for turn in session.turns if turn["subagent_id"] == subagent_id]


def _traces(service: Service, session: SimulatedSession, query: dict[str, str]) -> Json:
    """Any root turn can be the cursor. A page ends before a trace that is too large, and cannot start with one."""
    published, behaviour = {trace["id"]: trace for trace in service.read_traces(session)}, service.behaviour
    roots = [turn["id"] for turn in session.turns if not turn["subagent_id"]]
    places = {key: place for place, key in enumerate(roots)}
    listed = [key for key in roots if key in published and places[key] not in behaviour.unpublished_traces]
    anchored = [published.get(key, {"id": key}) for key in roots if key in listed or key == query.get("after")]
    page = _page(anchored, query, service)
    fitting = list(takewhile(lambda trace: places[trace["id"]] not in behaviour.oversize_traces, page["data"]))
    if len(fitting) == len(page["data"]):
        return page
    if not fitting:
        raise ApiError(400, "trace_too_large", "The trace exceeds the 16 MiB response limit.")
    return page | {"data": fitting, "last_id": fitting[-1]["id"], "has_more": True}


def _items(session: SimulatedSession, turns: list[Json]) -> list[Json]:
    """Output that is under way, or that never finished, is not saved."""
    wanted = {turn["id"] for turn in turns}
    return [item for item in session.items if item["turn_id"] in wanted and item["status"] in ("completed", "failed")]


def _one(objects: list[Json], id: str) -> Json:
    for each in objects:
        if each["id"] == id:
            return each
    raise ApiError(404, "not_found_error", f"Nothing was found with id {id}.")


def _page(oldest_first: list[Json], query: dict[str, str], service: Service) -> Json:
    ordered = oldest_first if query.get("order") == "asc" else oldest_first[::-1]
    limit = int(query.get("limit", 20))
    if not 1 <= limit <= 100:
        raise ApiError(400, "invalid_request_error", "limit must be between 1 and 100.")
    start = ordered.index(_one(ordered, query["after"])) + 1 if "after" in query else 0
    data = ordered[start : start + min(limit, service.behaviour.largest_page)]
    ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {"first_id": None, "last_id": None}
    return {"object": "list", "data": data, **ends, "has_more": start + len(data) < len(ordered)}
