"""What each type of item means: its title, whether it worked, and the blocks in which to show it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from sessions.domain import exact_json, limits
from sessions.domain.exact_json import Json
from sessions.domain.lenient import identifier, mapping, sequence, text, whole_number

_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")
_SHELL_WRAPPER = re.compile(r"(?:/usr)?(?:/bin/)?(?:ba|z)?sh -l?c (['\"])(.*)\1", re.DOTALL)


class Outcome(StrEnum):
    OPEN = "open"
    OK = "ok"
    FAILED = "failed"
    INCOMPLETE = "incomplete"


@dataclass(slots=True)
class Block:
    style: Literal["prose", "command", "output", "json", "image", "remark"]
    heading: str
    value: Any

    @property
    def text(self) -> str:
        return exact_json.pretty(self.value) if self.style == "json" else str(self.value)


@dataclass(slots=True)
class Step:
    kind: str
    """Groups item types that look alike, and names the icon."""
    title: str
    blocks: list[Block] = field(default_factory=list)
    outcome: Outcome = Outcome.OK
    problem: str = ""
    action: Any = None
    """What was attempted. Two steps with equal actions are tries of the same thing."""
    tool: str = ""
    """With `arguments`, the step as a policy sees it. Empty unless it is a call or a command."""
    namespace: str = ""
    arguments: Any = None
    call_id: str = ""
    duration_ms: int | None = None
    has_result: bool = True
    """False while any text that was streamed for the item is all that is known of it."""

    @property
    def qualified_tool(self) -> str:
        return qualified(self.namespace, self.tool)

    def searchable_text(self) -> str:
        shown = (block for block in self.blocks if block.style not in ("image", "remark"))
        return "\n".join(leaf for block in shown for leaf in exact_json.leaves(block.value))


def qualified(namespace: str, name: str) -> str:
    """The Agents SDK gives a tool that has no namespace one of its own name."""
    return name if namespace in ("", name) else f"{namespace}.{name}"


def read_step(item: Json) -> Step:
    step = _READERS.get(text(item.get("type")), _unknown)(item)
    step.blocks = [block for block in step.blocks if block.value not in (None, "")]
    status = item.get("status")
    if status == "failed" or step.problem:
        step.outcome, step.problem = Outcome.FAILED, step.problem or "failed"
    elif status == "in_progress":
        step.outcome = Outcome.OPEN
    elif status == "incomplete":
        step.outcome = Outcome.INCOMPLETE
    return step


def joined_text(content: Any) -> str:
    return text(content) or "\n\n".join(filter(None, (text(mapping(part).get("text")) for part in sequence(content))))


def _content(heading: str, content: Any) -> list[Block]:
    blocks = [Block("prose", heading, joined_text(content))]
    for part in map(mapping, sequence(content)):
        if "image_url" in part:
            blocks.append(_image(part["image_url"]))
        elif "encrypted_content" in part:
            blocks.append(Block("remark", "", "Part of this content is encrypted by OpenAI and cannot be shown."))
        elif part.get("type") == "refusal":
            blocks.append(Block("prose", "Refusal", text(part.get("refusal"))))
        elif "text" not in part:
            blocks.append(Block("json", "Other content", part))
    return blocks


def _image(url: Any) -> Block:
    # An image from an address would tell its host who is reading, so only inline ones are shown.
    inline = _INLINE_IMAGE.fullmatch(text(url))
    return Block("image", "Image", url) if inline else Block("output", "Image address (not loaded)", text(url))


def _value(heading: str, value: Any) -> list[Block]:
    """Tools return JSON, JSON in a string, content parts, or plain text."""
    if isinstance(value, list) and value and all("text" in mapping(p) or "image_url" in mapping(p) for p in value):
        return [*_value(heading, joined_text(value)), *_content(heading, value)[1:]]
    value = parsed(value)
    return [Block("output" if isinstance(value, str) else "json", heading, value)]


def parsed(value: Any) -> Any:
    """The object or array in a string of JSON. Anything else is returned as it is."""
    if not text(value).lstrip().startswith(("{", "[")):
        return value
    try:
        decoded = exact_json.loads(value)
    except (ValueError, RecursionError):
        return value
    return decoded if exact_json.depth(decoded) <= limits.NESTING else value


def _message(item: Json) -> Step:
    said = joined_text(item.get("content"))
    kind = "user" if item.get("role") == "user" else "answer" if item.get("phase") == "final_answer" else "message"
    return Step(kind, said, _content("", item.get("content")), has_result=bool(said))


def _reasoning(item: Json) -> Step:
    summary = joined_text(item.get("summary"))
    block = Block("prose", "Summary", summary) if summary else Block("remark", "", "The service gave no summary.")
    return Step("reasoning", summary, [block], has_result=bool(summary))


def _command(item: Json) -> Step:
    command, code = text(item.get("command")), item.get("exit_code")
    wrapped = _SHELL_WRAPPER.fullmatch(command)
    return Step(
        "command",
        wrapped[2] if wrapped else command,
        [Block("command", text(item.get("cwd")), command), Block("output", "Output", text(item.get("output")))],
        problem=f"exited with code {exact_json.dumps(code)[:20]}" if code not in (None, 0, "0") else "",
        action=[command, item.get("cwd")],
        tool="shell" if command else "",
        arguments={"command": wrapped[2] if wrapped else command, "cwd": item.get("cwd")},
        duration_ms=whole_number(item.get("duration_ms")),
        has_result=bool(item.get("output")),
    )


def call_title(name: str, arguments: Any) -> str:
    return f"{name}({', '.join(exact_json.leaves(arguments))[:200]})"


def _call(kind: str, name: str, item: Json) -> Step:
    arguments = parsed(item.get("arguments"))
    blocks = [*_value("Arguments", arguments), *_result(item)]
    problem = "returned an error" if item.get("error") else ""
    call = {"tool": name, "arguments": arguments, "call_id": _call_id(item), "namespace": text(item.get("namespace"))}
    return Step(kind, call_title(name, arguments), blocks, problem=problem, action=[name, arguments], **call)


def _result(item: Json) -> list[Block]:
    return [*_value("Output", item.get("output")), *_value("Error", item.get("error"))]


def _call_id(item: Json) -> str:
    return identifier(item.get("call_id") or item.get("approval_request_id"))


def _function_output(item: Json) -> Step:
    title = text(item.get("error")) or joined_text(item.get("output"))
    problem = "returned an error" if item.get("error") else ""
    return Step("result", title, _result(item), problem=problem, call_id=_call_id(item))


def _web_search(item: Json) -> Step:
    action = mapping(item.get("action"))
    kind = "page" if action.get("type") in ("open_page", "find_in_page") else "search"
    asked = [each for name, each in action.items() if name not in ("type", "sources")]
    subject = ", ".join(dict.fromkeys(exact_json.leaves(asked)))
    return Step(kind, subject, [Block("json", "Action", action or None)])


def _computer_use(item: Json) -> Step:
    title = text(item.get("title"))
    return Step("browser", title, [Block("prose", "", title), _image(mapping(item.get("output")).get("image_url"))])


def _sign_in_request(item: Json) -> Step:
    request = mapping(item.get("request"))
    fields = ", ".join(text(mapping(each).get("label")) for each in sequence(request.get("fields")))
    origin = text(request.get("credential_origin"))
    blocks = [Block("output", "Site", origin), Block("prose", "Reason", text(request.get("reason")))]
    return Step("browser", f"Asked to sign in to {origin or 'a site'}", [*blocks, Block("prose", "Asks for", fields)])


def _sign_in_result(item: Json) -> Step:
    response = mapping(item.get("response"))
    title = "Sign-in submitted" if response.get("action") == "submit" else "Sign-in cancelled"
    return Step("browser", title, [Block("json", "Response", response)])


def _coordination(kind: str, verb: str) -> Callable[[Json], Step]:
    def read(item: Json) -> Step:
        said = joined_text(item.get("content"))
        recipients = "\n".join(exact_json.leaves(item.get("recipient_agent_ids") or item.get("recipient_agent_id")))
        blocks = [
            *_content("Message", item.get("content")),
            Block("output", "From", text(item.get("sender_agent_id") or item.get("agent_id"))),
            Block("output", "To", recipients),
            Block("output", "Model", text(item.get("model"))),
            Block("output", "Reasoning effort", text(item.get("reasoning_effort"))),
        ]
        return Step(kind, f"{verb}: {said}" if said else verb, blocks, action=[verb, recipients, said])

    return read


def _shell_call(item: Json) -> Step:
    action = mapping(item.get("action"))
    commands = [text(each) for each in sequence(action.get("commands"))] or [
        " ".join(exact_json.leaves(action.get("command")))
    ]
    command, hosted = "\n".join(commands), bool(mapping(item.get("environment")).get("container_id"))
    blocks = [Block("command", "container" if hosted else "local", each) for each in commands]
    call: Json = {"tool": "shell" if command else "", "arguments": {"command": command, "cwd": None}}
    return Step("command", command, blocks, action=[command, None], call_id=_call_id(item), **call)


def _shell_output(item: Json) -> Step:
    blocks, problems = [], []
    for ran in map(mapping, sequence(item.get("output"))):
        outcome = mapping(ran.get("outcome"))
        code, timed_out = outcome.get("exit_code"), outcome.get("type") == "timeout"
        ending = "timed out" if timed_out else f"exited with code {exact_json.dumps(code)[:20]}"
        problems += [ending] * (timed_out or code not in (None, 0, "0"))
        blocks += [
            Block("output", "Output", text(ran.get("stdout"))),
            Block("output", "Errors", text(ran.get("stderr"))),
        ]
        blocks.append(Block("remark", "", f"It {ending}." if timed_out or code is not None else ""))
    title = next((str(block.value) for block in blocks if block.value), "")
    return Step("result", title, blocks, problem=next(iter(problems), ""), call_id=_call_id(item))


def _code(item: Json) -> Step:
    code, blocks = text(item.get("code")), []
    for output in map(mapping, sequence(item.get("outputs"))):
        blocks.append(_image(output["url"]) if "url" in output else Block("output", "Output", text(output.get("logs"))))
    return Step("code", code, [Block("output", "Python", code), *blocks], action=["code", code])


def _file_search(item: Json) -> Step:
    queries = ", ".join(exact_json.leaves(item.get("queries")))
    return Step("files", queries, [Block("prose", "Queries", queries), Block("json", "Results", item.get("results"))])


def _mcp_tools(item: Json) -> Step:
    names = "\n".join(text(mapping(tool).get("name")) for tool in sequence(item.get("tools")))
    title, problem = f"Listed the tools of {text(item.get('server_label'))}", "failed" * bool(item.get("error"))
    return Step("tools", title, [Block("output", "Tools", names), *_result(item)], problem=problem)


def _mcp_question(item: Json) -> Step:
    title = f"Asked to run {text(item.get('server_label'))}/{text(item.get('name'))}"
    return Step("consent", title, _value("Arguments", item.get("arguments")), call_id=identifier(item.get("id")))


def _mcp_answer(item: Json) -> Step:
    title = f"The application {'approved' if item.get('approve') else 'refused'} the MCP call"
    return Step("consent", title, [Block("prose", "", title), Block("prose", "Reason", text(item.get("reason")))])


def _compaction(item: Json) -> Step:
    title = "Compacted on request" if item.get("explicit") else "Compacted in the stream"
    return Step(
        "compaction", title, [Block("remark", "", f"{title}. OpenAI encrypts what the model keeps of the context.")]
    )


def _unknown(item: Json) -> Step:
    remark = Block("remark", "", "Watchbill does not know this type of item, so it is shown as it arrived.")
    return Step("unknown", text(item.get("type")), [remark, Block("json", "", item)])


_READERS: dict[str, Callable[[Json], Step]] = {
    "message": _message,
    "reasoning": _reasoning,
    "command_execution": _command,
    "function_call": lambda item: _call("function", text(item.get("name")), item),
    "function_call_output": _function_output,
    "custom_tool_call": lambda item: _call("function", text(item.get("name")), item | {"arguments": item.get("input")}),
    "custom_tool_call_output": _function_output,
    "shell_call": _shell_call,
    "shell_call_output": _shell_output,
    "local_shell_call": _shell_call,
    "local_shell_call_output": _function_output,
    "code_interpreter_call": _code,
    "file_search_call": _file_search,
    "mcp_list_tools": _mcp_tools,
    "mcp_approval_request": _mcp_question,
    "mcp_approval_response": _mcp_answer,
    "compaction": _compaction,
    "mcp_call": lambda item: _call("mcp", f"{text(item.get('server_label'))}/{text(item.get('name'))}", item),
    "web_search_call": _web_search,
    "computer_use_call": _computer_use,
    "computer_use_approval_request": _sign_in_request,
    "computer_use_approval_request_result": _sign_in_result,
    "agent_message": _coordination("coordination", "Message between agents"),
    "create_subagent_call": _coordination("delegation", "Started a subagent"),
    "send_subagent_input_call": _coordination("coordination", "Sent to a subagent"),
    "resume_subagent_call": _coordination("coordination", "Resumed a subagent"),
    "wait_for_subagents_call": _coordination("coordination", "Waited for subagents"),
    "interrupt_subagent_call": _coordination("coordination", "Interrupted a subagent"),
    "close_subagent_call": _coordination("coordination", "Closed a subagent"),
}
