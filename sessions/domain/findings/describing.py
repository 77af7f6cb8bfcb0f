"""Read a session's rows into the description that rules take. It reads no items."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from sessions.domain.facts import NoteKind
from sessions.domain.findings.description import Description, File, Network, RemoteServer, Reset, Skill, Work
from sessions.domain.findings.settings import Settings
from sessions.domain.findings.skills import skills_of_environment
from sessions.domain.lenient import label, mapping, sequence, text, whole_number
from sessions.domain.tasks import last_task
from sessions.domain.times import maybe_datetime
from sessions.infrastructure import sql
from sessions.projections.findings.models import SkillUse
from sessions.projections.models import Note, Runtime, Session

RESET = "reset "
"""How the key of a notice of a reset starts."""
_MAX_MINUTES = 10**8


def describe_setup(session: Session) -> Description:
    """The part that takes no query."""
    state = session.state
    agent, environment = mapping(state.get("agent")), mapping(state.get("environment"))
    network = mapping(environment.get("network"))
    minutes = whole_number(mapping(state.get("expires_after")).get("minutes"), _MAX_MINUTES)
    ended = session.status in ("failed", "expired")
    return Description(
        # A session that only an act has named has the default runtime, which says nothing.
        on_agents_api=session.runtime == Runtime.AGENTS_API and bool(agent or session.provider_clock),
        agent=session.agent,
        agent_id=label(agent.get("id")),
        status=session.status if ended else "",
        environment=session.environment_type,
        network=Network(
            label(network.get("access")), _hosts(network.get("allowed_domains")), _hosts(network.get("blocked_domains"))
        ),
        remote_servers=tuple(_remote_servers(agent.get("tools"))),
        skills=tuple(skills_of_environment(session)),
        written=tuple(File(*each) for each in sorted(mapping(state.get("documents")).items())),
        last_active_at=maybe_datetime(state.get("last_active_at")) if minutes or ended else None,
        expires_after=timedelta(minutes=minutes) if minutes else None,
    )


def describe(session: Session, settings: Settings) -> Description:
    setup = describe_setup(session)
    wanted = "session_id = %s AND (kind = %s OR kind = %s AND key LIKE %s) ORDER BY key"
    notes = sql.select(Note, wanted, session.pk, NoteKind.ARTIFACT.value, NoteKind.NOTICE.value, f"{RESET}%")
    last = last_task(session)
    return replace(
        setup,
        skills=tuple(sorted({*setup.skills, *_mounted_earlier(session, setup)})),
        artifacts=tuple(_artifact(note) for note in notes if note.kind == NoteKind.ARTIFACT),
        resets=tuple(Reset(note.key, note.at) for note in notes if note.kind == NoteKind.NOTICE),
        last_task=Work(last.key, last.status, last.dated_at) if last else None,
        completed_tasks=_completed_tasks(session) if settings.required_of(setup.agent, setup.agent_id) else (),
    )


def _hosts(listed: Any) -> tuple[str, ...]:
    return tuple(label(host).lower().rstrip(".") for host in sequence(listed) if text(host))


def _remote_servers(tools: Any) -> Iterator[RemoteServer]:
    for tool in map(mapping, sequence(tools)):
        transport = mapping(tool.get("transport"))
        inside = tool.get("connection_origin") == "environment" or transport.get("type") == "stdio"
        if tool.get("type") == "mcp" and not inside:
            try:
                # Only the host is kept, because the rest of an address can hold a token.
                host = urlsplit(text(transport.get("server_url") or tool.get("server_url"))).hostname
            except ValueError:
                host = None
            address = label(host or tool.get("connector_id")).rstrip(".")
            yield RemoteServer(label(tool.get("server_label")), address or "no address")


def _artifact(note: Note) -> File:
    path = posixpath.normpath(label(note.state.get("path"), 300).removeprefix("sandbox:") or note.key)
    return File(path, archived=bool(note.state.get("sha256")))


def _mounted_earlier(session: Session, setup: Description) -> list[Skill]:
    """Each response mounts its own skills, and the environment shows only the latest's."""
    if setup.on_agents_api or not session.state.get("has_skills"):
        return []
    mounts = SkillUse.objects.filter(task__session=session, mounted=True).values_list("name", "version").distinct()
    return [Skill(*each) for each in set(mounts) - {(skill.name, skill.version) for skill in setup.skills}]


def _completed_tasks(session: Session) -> tuple[Work, ...]:
    mounted: defaultdict[int, set[str]] = defaultdict(set)
    used: defaultdict[int, set[str]] = defaultdict(set)
    for use in SkillUse.objects.filter(task__session=session):
        mounted[use.task_id].update([use.name] * use.mounted)
        used[use.task_id].update([use.name] * use.used)
    tasks = session.tasks.filter(status="completed").order_by("dated_at", "key").values_list("pk", "key", "dated_at")
    return tuple(Work(key, "completed", at, frozenset(mounted[pk]), frozenset(used[pk])) for pk, key, at in tasks)
