"""What a project has chosen about its findings."""

from dataclasses import dataclass, field, fields

from sessions.domain.exact_json import Json

EVERY_AGENT = "*"


@dataclass(frozen=True)
class Settings:
    enabled: dict[str, bool] = field(default_factory=dict)
    alerting: dict[str, bool] = field(default_factory=dict)
    """Both by the name of a rule. One that is not named keeps its default."""
    allowlist: list[str] = field(default_factory=list)
    required_skills: dict[str, list[str]] = field(default_factory=dict)
    handoff_folder: str = ""
    zero_data_retention: bool = False
    residency_outside_us: bool = False
    stuck_minutes: int = 60

    @classmethod
    def read(cls, stored: Json) -> "Settings":
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})

    def required_of(self, *agent_names: str) -> list[str]:
        return sorted({skill for name in (EVERY_AGENT, *agent_names) for skill in self.required_skills.get(name, ())})

    def allows(self, host: str) -> bool:
        return any(host == each or (each.startswith("*.") and host.endswith(each[1:])) for each in self.allowlist)
