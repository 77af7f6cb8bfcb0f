"""What can be proposed. Each app registers its kinds when it starts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sessions.access.models import Project
from sessions.domain.exact_json import Json


@dataclass(frozen=True)
class Step:
    """One part of a change."""

    kind: str
    arguments: Json
    """Plain JSON. It may hold a secret: it is encrypted while it waits, deleted afterwards, and never shown."""


class Kind(ABC):
    name: str
    preview_template = ""
    """Shown under the diff, with the context that `preview` gives."""

    def step(self, **arguments: Any) -> Step:
        return Step(self.name, arguments)

    @abstractmethod
    def title(self, arguments: Json) -> str:
        """Name the step, such as "Change the roles of ann". It is logged and goes in alerts."""

    @abstractmethod
    def state(self, project: Project, arguments: Json) -> str:
        """Describe what the step changes, as it is now, in lines of text with no secret.

        The diff is between this before and after. If it changes while the step waits, the step is never applied.
        """

    @abstractmethod
    def apply(self, project: Project, arguments: Json, by: str) -> None:
        """Call the functions that write. This is also tried and rolled back, so it may change only the database."""

    def cautions(self, project: Project, arguments: Json) -> Iterable[str]:
        """Say what the second admin should know, that the diff does not say."""
        return ()

    def apply_with_cautions(self, project: Project, arguments: Json, by: str) -> list[str]:
        """Apply the step, and return its cautions. A kind overrides this if applying works them out anyway."""
        cautions = list(self.cautions(project, arguments))
        self.apply(project, arguments, by)
        return cautions

    def lock_first(self, project: Project, arguments: Json) -> None:  # noqa: B027 (most kinds have none)
        """Take the locks that other code takes before `lock_rules`, since the other order can deadlock."""

    def preview(self, project: Project, arguments: Json) -> dict[str, Any]:
        return {}

    def locked_out(self, arguments: Json) -> str:
        """Return the username of someone whom this lets back in, and who therefore cannot be asked to approve it."""
        return ""

    def demoted(self, arguments: Json) -> str:
        """Return the username of someone who stops being an admin by this, and who therefore cannot veto it."""
        return ""


KINDS: dict[str, Kind] = {}


def register(kind: Kind) -> Kind:
    KINDS[kind.name] = kind
    return kind
