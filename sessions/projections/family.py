"""Who started whom among a session's subagents."""

from collections.abc import Iterable, Iterator

from sessions.projections.models import Session, Subagent, Turn

ROOT = ""


class Family:
    """Subagents that are named but not in the capture appear as unsaved placeholders, so that there is one tree."""

    def __init__(self, session: Session, turns: Iterable[Turn]) -> None:
        known = sorted(session.subagents.all(), key=lambda each: (each.opened_at is None, each.opened_at, each.key))
        self.subagents = {subagent.key: subagent for subagent in known}
        root_id = session.row.agent_facts.id
        named = {turn.subagent_key for turn in turns}
        named |= {
            each.parent_key for each in known if each.parent_key != root_id and not each.parent_key.startswith("agent_")
        }
        for key in sorted(named - {ROOT, *self.subagents}):
            self.subagents[key] = Subagent(session=session, key=key)
        self.parent_of = {
            key: subagent.parent_key if subagent.parent_key in self.subagents else ROOT
            for key, subagent in self.subagents.items()
        }
        self._break_cycles()

    def lineage(self, key: str) -> Iterator[str]:
        """A subagent, then its parent, and so on up to the root, which is left out."""
        while key in self.parent_of:
            yield key
            key = self.parent_of[key]

    def _break_cycles(self) -> None:
        rooted = {ROOT}
        for start in self.subagents:
            path: set[str] = set()
            key = start
            while key not in rooted:
                path.add(key)
                if self.parent_of[key] in path:
                    self.parent_of[key] = ROOT
                key = self.parent_of[key]
            rooted |= path
