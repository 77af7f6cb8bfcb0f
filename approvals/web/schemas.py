"""What the routes for approvals take and return."""

from typing import Annotated, Any, Literal

from ninja import Field, Schema
from pydantic import AfterValidator, StrictBool, StrictInt

from approvals.models import Kind, Status
from sessions.domain.lenient import identifier
from sessions.domain.limits import ID_LENGTH
from sessions.domain.records import SESSION_ID, SESSION_ID_RULE, shortened
from sessions.web.paging import Paging

MAX_REASON_LENGTH = 10_000
MAX_EXPIRES_IN_SECONDS = 365 * 86_400
MAX_CALL_ID_LENGTH = 10_000
"""Some gateways put encrypted reasoning in a call's id. A long one is stored shortened, as in a capture."""


def _length(least: int, most: int) -> AfterValidator:
    """Make a check of a text's length.

    Pydantic's own length check refuses a lone surrogate, which a model can write.
    """

    def check(text: str) -> str:
        if not least <= len(text) <= most:
            raise ValueError(f"it must have {least} to {most:,} characters")
        return text

    return AfterValidator(check)


def _session_id(text: str) -> str:
    if not SESSION_ID.fullmatch(text := shortened(text)):
        raise ValueError(SESSION_ID_RULE.removesuffix("."))
    return text


def _namespace(text: str) -> str:
    if "/" in text:
        raise ValueError("A namespace cannot hold a slash, which marks an MCP tool's server")
    return text


Name = Annotated[str, _length(1, ID_LENGTH), Field(json_schema_extra={"minLength": 1, "maxLength": ID_LENGTH})]
CallId = Annotated[
    str, _length(1, MAX_CALL_ID_LENGTH), Field(json_schema_extra={"minLength": 1, "maxLength": MAX_CALL_ID_LENGTH})
]
Reason = Annotated[str, _length(0, MAX_REASON_LENGTH), Field(json_schema_extra={"maxLength": MAX_REASON_LENGTH})]
SessionId = Annotated[str, AfterValidator(_session_id), Field(json_schema_extra={"pattern": f"^{SESSION_ID.pattern}$"})]


class Question(Schema):
    session_id: SessionId
    call_id: CallId
    tool: Name = Field(description="NAME, or NAMESPACE.NAME")
    namespace: Annotated[Name, AfterValidator(_namespace)] | None = Field(
        None, description="The function's namespace, if `tool` is its bare name. It cannot hold a slash"
    )
    arguments: Any = Field(description="An object, or a string that holds one. A claim returns the first asker's form")
    requested_by: Name | None = None
    reason: Reason | None = None
    agent: Name | None = Field(None, description="The calling agent. Policy evaluates it, and the session's agent too")
    metadata: dict[Any, Any] | None = Field(None, description="Evaluated likewise, beside the session's")
    only_if_matched: StrictBool = Field(False, description="Answer 204, and open nothing, if the policy has no say")
    editable: StrictBool | Annotated[list[Name], Field(max_length=100)] = Field(
        True, description="False if the call can only run as it was made, or the arguments that a reviewer may change"
    )
    expires_in: Annotated[StrictInt, Field(ge=1, le=MAX_EXPIRES_IN_SECONDS)] | None = Field(
        None, description="Seconds for which you will wait. It can shorten the rule's time to decide"
    )
    turn_id: Name | None = Field(None, description="The request is withdrawn when this turn is captured as ended")
    flattened_name: StrictBool = Field(False, description="Each `_` in `tool` may stand for another sign, such as `-`")

    @property
    def editable_names(self) -> list[str] | None:
        if isinstance(self.editable, bool):
            return None if self.editable else []
        return list(map(identifier, self.editable))


class Vote(Schema):
    decision: Literal["approve", "deny"]
    reason: Reason | None = Field(None, description="Required to deny")
    # Strict, because Pydantic would write out all the digits of 1e999999999.
    revision: StrictInt | None = Field(
        None, description="The revision that you read. Required to approve one that was edited"
    )


class Result(Schema):
    success: StrictBool
    output: Any = None


class DecisionShape(Schema):
    decision: Literal["approve", "deny"]
    by: str
    reason: str
    revision: int
    at: str


class LimitShape(Schema):
    rule: str
    sum: str | None = Field(description="Null if it counts calls")
    per: str | None
    key: str | None = Field(description="This call's value of `per`")
    within: str
    over: str
    used: str | None = Field(description="By other calls. Null if it is unknown")
    amount: str | None = Field(description="What this call adds. Null if it cannot be evaluated")
    calls: int
    unmeasured: int = Field(description="How many of `calls` add nothing, because their amount is unknown")
    exceeded: bool


class EarlierCall(Schema):
    id: str
    status: str
    created_at: str


class EarlierCalls(Schema):
    same: str = Field(description="`arguments`, or a limit's `per`")
    key: str | None
    within: str
    count: int
    released: int
    latest: list[EarlierCall]


class Approval(Schema):
    id: str
    status: str
    kind: Kind
    session_id: str
    call_id: str
    tool: str
    arguments: Any = Field(description="What a claim releases, or released. `status` says whether it ran")
    asked_arguments: Any = Field(description="What the agent asked for, before any edit")
    revision: int = Field(description="How many times the arguments have been edited")
    editable: bool | list[str] = Field(description="Whether a reviewer may edit the arguments, or which of them")
    requested_by: str | None
    requester: str | None = Field(description="The username of the person whom `requested_by` names")
    requester_known: bool | None = Field(description="Whether every name given is a person's. Null once erased")
    erased: bool = Field(description="Whether its arguments, result and requester were erased with its session")
    reason: str | None
    rule: str | None
    approvals_needed: int
    refusal: str | None = Field(description="What to tell the agent if the call is not to run")
    result: Result | None
    created_at: str
    expires_at: str
    restored_at: str | None = Field(description="For a day after a restore that may have forgotten released calls")
    decisions: list[DecisionShape]
    limits: list[LimitShape] = Field(description="As they stood when it was last judged")


class ApprovalInContext(Approval):
    limits: list[LimitShape] = Field(description="As they stand now if it is pending, or else when it was judged")
    earlier_calls: list[EarlierCalls] = Field([], description="Like `metadata`, left out for a key that can only ask")
    metadata: list[dict[Any, Any]] = Field([], description="Each different account of its session's metadata")


class ApprovalList(Schema):
    data: list[Approval]
    next: str | None
    unevaluated: int = Field(0, description="With `where`, how many requests of this page it could not be tried on")
    unevaluated_ids: list[str] = Field([], description="Those requests. `only=unevaluated` lists them in full")


class Filters(Schema):
    """For the OpenAPI document. `RequestFilter` checks and applies these, as it does for the inbox."""

    status: Status | None = None
    session_id: str = ""
    tool: str = Field("", description="A bare NAME also finds NAMESPACE.NAME")
    agent: str = ""
    rule: str = ""
    reviewer: str = Field("", description="The username of someone who voted")
    first: str = Field("", alias="from", description="The first day on which it was asked for, as YYYY-MM-DD")
    to: str = Field("", description="Included, like `from`")
    tz: str = "UTC"
    where: str = Field("", description="CEL over `args`, such as `args.amount > 100`")
    only: Literal["unevaluated", ""] = Field("", description="List those that `where` cannot be tried on instead")


class PagedFilters(Filters, Paging):
    pass
