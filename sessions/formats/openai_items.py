"""The items of OpenAI's APIs as steps: the title of each type, whether it worked, and the blocks that show it."""

import re
from collections.abc import Callable
from typing import Any

from sessions.domain import exact_json
from sessions.domain.exact_json import Json, parsed
from sessions.domain.lenient import identifier, mapping, sequence, text, whole_number
from sessions.domain.steps import (
    SHELL,
    Block,
    CallKind,
    Compaction,
    Message,
    Reasoning,
    Step,
    ToolCall,
    ToolResult,
    call_title,
)

_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")
_SHELL_WRAPPER = re.compile(r"(?:/usr)?(?:/bin/)?(?:ba|z)?sh -l?c (['\"])(.*)\1", re.DOTALL)


def read_step(item: Json) -> Step:
    return _READERS.get(text(item.get("type")), _unknown)(item)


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


def _message(item: Json) -> Message:
    said, is_answer = joined_text(item.get("content")), item.get("phase") == "final_answer"
    return Message(
        kind="user" if item.get("role") == "user" else "answer" if is_answer else "message",
        title=said,
        blocks=tuple(_content("", item.get("content"))),
        has_result=bool(said),
    )


def _reasoning(item: Json) -> Reasoning:
    summary = joined_text(item.get("summary"))
    block = Block("prose", "Summary", summary) if summary else Block("remark", "", "The service gave no summary.")
    return Reasoning(title=summary, blocks=(block,), has_result=bool(summary))


def _command(item: Json) -> ToolCall:
    command, cwd, code = text(item.get("command")), item.get("cwd"), item.get("exit_code")
    unwrapped = wrapped[2] if (wrapped := _SHELL_WRAPPER.fullmatch(command)) else command
    return ToolCall(
        kind="command",
        title=unwrapped,
        blocks=(Block("command", text(cwd), command), Block("output", "Output", text(item.get("output")))),
        problem=f"exited with code {exact_json.dumps(code)[:20]}" if code not in (None, 0, "0") else "",
        has_result=bool(item.get("output")),
        tool=SHELL if command else "",
        arguments={"command": unwrapped, "cwd": cwd},
        attempted=[command, cwd],
        duration_ms=whole_number(item.get("duration_ms")),
        exit_code=code,
    )


def _call(kind: CallKind, name: str, item: Json) -> ToolCall:
    arguments = parsed(item.get("arguments"))
    return ToolCall(
        kind=kind,
        title=call_title(name, arguments),
        blocks=(*_value("Arguments", arguments), *_result(item)),
        problem="returned an error" if item.get("error") else "",
        tool=name,
        namespace=text(item.get("namespace")),
        arguments=arguments,
        call_id=_call_id(item),
        run_by="application" if kind == "function" else "provider",
        attempted=[name, arguments],
    )


def _result(item: Json) -> tuple[Block, ...]:
    return *_value("Output", item.get("output")), *_value("Error", item.get("error"))


def _call_id(item: Json) -> str:
    return identifier(item.get("call_id") or item.get("approval_request_id"))


def _function_output(item: Json) -> ToolResult:
    title = text(item.get("error")) or joined_text(item.get("output"))
    problem = "returned an error" if item.get("error") else ""
    return ToolResult(title=title, blocks=_result(item), problem=problem, call_id=_call_id(item))


def _web_search(item: Json) -> ToolCall:
    action = mapping(item.get("action"))
    asked = [each for name, each in action.items() if name not in ("type", "sources")]
    return ToolCall(
        kind="page" if action.get("type") in ("open_page", "find_in_page") else "search",
        title=", ".join(dict.fromkeys(exact_json.leaves(asked))),
        blocks=(Block("json", "Action", action or None),),
    )


def _computer_use(item: Json) -> ToolCall:
    title, screenshot = text(item.get("title")), _image(mapping(item.get("output")).get("image_url"))
    return ToolCall(kind="browser", title=title, blocks=(Block("prose", "", title), screenshot))


def _sign_in_request(item: Json) -> ToolCall:
    request = mapping(item.get("request"))
    fields = ", ".join(text(mapping(each).get("label")) for each in sequence(request.get("fields")))
    origin, reason = text(request.get("credential_origin")), text(request.get("reason"))
    blocks = Block("output", "Site", origin), Block("prose", "Reason", reason), Block("prose", "Asks for", fields)
    return ToolCall(kind="browser", title=f"Asked to sign in to {origin or 'a site'}", blocks=blocks)


def _sign_in_result(item: Json) -> ToolCall:
    response = mapping(item.get("response"))
    title = "Sign-in submitted" if response.get("action") == "submit" else "Sign-in cancelled"
    return ToolCall(kind="browser", title=title, blocks=(Block("json", "Response", response),))


def _coordination(kind: CallKind, verb: str) -> Callable[[Json], ToolCall]:
    def read(item: Json) -> ToolCall:
        said = joined_text(item.get("content"))
        recipients = "\n".join(exact_json.leaves(item.get("recipient_agent_ids") or item.get("recipient_agent_id")))
        blocks = (
            *_content("Message", item.get("content")),
            Block("output", "From", text(item.get("sender_agent_id") or item.get("agent_id"))),
            Block("output", "To", recipients),
            Block("output", "Model", text(item.get("model"))),
            Block("output", "Reasoning effort", text(item.get("reasoning_effort"))),
        )
        title = f"{verb}: {said}" if said else verb
        return ToolCall(kind=kind, title=title, blocks=blocks, attempted=[verb, recipients, said])

    return read


def _shell_call(item: Json) -> ToolCall:
    action = mapping(item.get("action"))
    commands = [text(each) for each in sequence(action.get("commands"))]
    commands = commands or [" ".join(exact_json.leaves(action.get("command")))]
    command, hosted = "\n".join(commands), bool(mapping(item.get("environment")).get("container_id"))
    return ToolCall(
        kind="command",
        title=command,
        blocks=tuple(Block("command", "container" if hosted else "local", each) for each in commands),
        tool=SHELL if command else "",
        arguments={"command": command, "cwd": None},
        call_id=_call_id(item),
        run_by="provider" if hosted else "application",
        attempted=[command, None],
    )


def _shell_output(item: Json) -> ToolResult:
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
    return ToolResult(title=title, blocks=tuple(blocks), problem=next(iter(problems), ""), call_id=_call_id(item))


def _code(item: Json) -> ToolCall:
    code, outputs = text(item.get("code")), list(map(mapping, sequence(item.get("outputs"))))
    shown = (
        _image(each["url"]) if "url" in each else Block("output", "Output", text(each.get("logs"))) for each in outputs
    )
    blocks = Block("output", "Python", code), *shown
    return ToolCall(kind="code", title=code, blocks=blocks, attempted=["code", code], has_output=bool(outputs))


def _file_search(item: Json) -> ToolCall:
    queries = ", ".join(exact_json.leaves(item.get("queries")))
    blocks = Block("prose", "Queries", queries), Block("json", "Results", item.get("results"))
    return ToolCall(kind="files", title=queries, blocks=blocks)


def _mcp_tools(item: Json) -> ToolCall:
    names = "\n".join(text(mapping(tool).get("name")) for tool in sequence(item.get("tools")))
    title, problem = f"Listed the tools of {text(item.get('server_label'))}", "failed" * bool(item.get("error"))
    return ToolCall(
        kind="tools", title=title, blocks=(Block("output", "Tools", names), *_result(item)), problem=problem
    )


def _mcp_question(item: Json) -> ToolCall:
    title = f"Asked to run {text(item.get('server_label'))}/{text(item.get('name'))}"
    blocks = tuple(_value("Arguments", item.get("arguments")))
    return ToolCall(kind="consent", title=title, blocks=blocks, call_id=identifier(item.get("id")))


def _mcp_answer(item: Json) -> ToolCall:
    title = f"The application {'approved' if item.get('approve') else 'refused'} the MCP call"
    blocks = Block("prose", "", title), Block("prose", "Reason", text(item.get("reason")))
    return ToolCall(kind="consent", title=title, blocks=blocks)


def _compaction(item: Json) -> Compaction:
    title = "Compacted on request" if item.get("explicit") else "Compacted in the stream"
    remark = Block("remark", "", f"{title}. OpenAI encrypts what the model keeps of the context.")
    return Compaction(title=title, blocks=(remark,))


def _unknown(item: Json) -> Step:
    remark = Block("remark", "", "Watchbill does not know this type of item, so it is shown as it arrived.")
    return Step(title=text(item.get("type")), blocks=(remark, Block("json", "", item)))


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
