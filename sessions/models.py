"""Django looks for an app's models here. Each is defined beside the code that uses it."""

from sessions.access.models import ApiKey, Link, MemberAlias, Membership, Project, ReviewerGroup, User
from sessions.changes.models import Change
from sessions.connectors.models import Connection, Watch
from sessions.ingest.models import ResponseMark
from sessions.ingest.uploads.models import Upload
from sessions.log.models import Checkpoint, Integrity, Seal, Segment, Stream
from sessions.outbox.models import Destination, Message
from sessions.projections.calls.models import Call, Failure
from sessions.projections.costs.models import Charge, ContainerUse, MeteringDue, PriceEdition, Rate, RepricingDue
from sessions.projections.daily.models import (
    CallRollup,
    ChargeRollup,
    FailureRollup,
    FindingRollup,
    LabelRollup,
    RolledPeriod,
    RollupZone,
    SessionRollup,
    SplitSession,
    StaleMark,
    TaskRollup,
)
from sessions.projections.findings.models import AcceptedRisk, Finding, SkillUse
from sessions.projections.models import (
    Alias,
    Fingerprint,
    Item,
    Label,
    ModelChoice,
    Note,
    Session,
    Subagent,
    Task,
    Turn,
)
from sessions.projections.search.models import Passage

__all__ = [
    "AcceptedRisk",
    "Alias",
    "ApiKey",
    "Call",
    "CallRollup",
    "Change",
    "Charge",
    "ChargeRollup",
    "Checkpoint",
    "Connection",
    "ContainerUse",
    "Destination",
    "Failure",
    "FailureRollup",
    "Finding",
    "FindingRollup",
    "Fingerprint",
    "Integrity",
    "Item",
    "Label",
    "LabelRollup",
    "Link",
    "MemberAlias",
    "Membership",
    "Message",
    "MeteringDue",
    "ModelChoice",
    "Note",
    "Passage",
    "PriceEdition",
    "Project",
    "Rate",
    "RepricingDue",
    "ResponseMark",
    "ReviewerGroup",
    "RolledPeriod",
    "RollupZone",
    "Seal",
    "Segment",
    "Session",
    "SessionRollup",
    "SkillUse",
    "SplitSession",
    "StaleMark",
    "Stream",
    "Subagent",
    "Task",
    "TaskRollup",
    "Turn",
    "Upload",
    "User",
    "Watch",
]
