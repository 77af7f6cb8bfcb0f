"""The content of OpenAI's items as the blocks that show it."""

import re
from typing import Any

from sessions.domain.exact_json import Json, parsed
from sessions.domain.lenient import identifier, mapping, sequence, text
from sessions.domain.steps import Block

_PARTS = {"text", "image_url", "file_data", "audio_url"}
_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")


def joined_text(content: Any) -> str:
    return text(content) or "\n\n".join(filter(None, (text(mapping(part).get("text")) for part in sequence(content))))


def content_blocks(heading: str, content: Any) -> list[Block]:
    blocks = [Block("prose", heading, joined_text(content))]
    for part in map(mapping, sequence(content)):
        if part.get("image_url"):
            blocks.append(image_block(part["image_url"]))
        elif "encrypted_content" in part:
            blocks.append(Block("remark", "", "Part of this content is encrypted by OpenAI and cannot be shown."))
        elif part.get("type") == "refusal":
            blocks.append(Block("prose", "Refusal", text(part.get("refusal"))))
        elif media := next((name for name in ("file_data", "audio_url") if part.get(name)), ""):
            name = text(part.get("filename")) or ("Audio" if media == "audio_url" else "A file")
            blocks.append(
                Block("remark", "", f"{name} is attached. It is in the raw record.", text(part.get("filename")))
            )
        elif "text" not in part:
            blocks.append(Block("json", "Other content", part))
    return blocks


def image_block(url: Any) -> Block:
    # An image from an address would tell its host who is reading, so only inline ones are shown.
    inline = _INLINE_IMAGE.fullmatch(text(url))
    return Block("image", "Image", url) if inline else Block("output", "Image address (not loaded)", text(url))


def value_blocks(heading: str, value: Any) -> list[Block]:
    """Tools return JSON, JSON in a string, content parts, or plain text."""
    if isinstance(value, list) and value and all(_PARTS & mapping(part).keys() for part in value):
        return [*value_blocks(heading, joined_text(value)), *content_blocks(heading, value)[1:]]
    value = parsed(value)
    return [Block("output" if isinstance(value, str) else "json", heading, value)]


def result_blocks(item: Json) -> tuple[Block, ...]:
    return *value_blocks("Output", item.get("output")), *value_blocks("Error", item.get("error"))


def call_id_of(item: Json) -> str:
    return identifier(item.get("call_id") or item.get("approval_request_id"))
