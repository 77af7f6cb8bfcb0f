"""Which provider's price list a model's name points to. docs/reference/pricing.md states these rules for users."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import Provider

OPENAI = "openai"
_HOSTS = {
    **{id: id for id in ("baseten", "cerebras", "cloudflare", "cohere", "databricks", "groq", "mistral", "novita")},
    **{id: id for id in ("openrouter", "ovhcloud", "zai")},
    "bedrock": "aws",
    "fireworks_ai": "fireworks",
    "gemini": "google",
    "moonshot": "moonshotai",
    "together_ai": "together",
    "vertex_ai": "google",
}
"""Prefixes that say who served a model, as in `groq/MODEL`, and the id of that provider's list."""
_MAKERS = ("anthropic", "google", "meta", "mistralai", "models", "x-ai", "xai")
"""Prefixes that any host may put before a model, and so say nothing of who served it."""
_OWN_NAMES = {
    "anthropic": r"claude-[\w.-]+",
    "aws": r"([a-z-]+\.)?(amazon|anthropic|cohere|deepseek|meta|mistral|openai|qwen)\.[\w.:-]+",
    "cloudflare": r"@cf/.+",
    "databricks": r"databricks-[\w.-]+",
    "fireworks": r"accounts/fireworks/.+",
    "google": r"gemini-[\w.-]+",
    "groq": r"llama-[\w.-]+-(versatile|instant|specdec)",
    "meta": r"muse-[\w.-]+",
    "mistral": r"[a-z]+(stral|xtral)-([\w-]+-)?latest|(codestral|mistral-large|mistral-medium)-\d{4}",
    "moonshotai": r"moonshot-v1-[\w-]+",
    "x-ai": r"grok-[\w.-]+",
}
"""Names that only one provider uses. That of a model with open weights is not one, since anyone can serve it."""
OTHER_PROVIDERS = tuple(sorted({*_HOSTS.values(), *_OWN_NAMES}))
_LIKE_OPENAIS = re.compile(r"(ft:|gpt-|chatgpt-|codex-|o\d)[^/]*")
_OPEN_WEIGHTS = "gpt-oss"


@lru_cache(maxsize=1000)
def listed_name(model: str) -> str:
    """The name under which a model, or its alias or dated snapshot, is priced. Its own if no list is sure to apply."""
    if found := price_list().find_model(model):
        return found.id
    name = model.lower()
    prefix, _, rest = name.partition("/")
    if prefix in (OPENAI, "azure"):
        found = None if _OPEN_WEIGHTS in rest else price_list().find_model(rest)
        return found.id if found else model
    if prefix in _HOSTS:
        return _on_list(_HOSTS[prefix], rest) or model
    name = rest if prefix in _MAKERS else name
    provider = next((id for id, pattern in _OWN_NAMES.items() if re.fullmatch(pattern, name)), None)
    return (provider and _on_list(provider, name)) or model


def _on_list(provider: str, name: str) -> str | None:
    found = price_list(provider).find_model(name)
    # The library matches loosely, and a variant such as `:free` has a price of its own.
    if not found or (provider != "aws" and name.partition(":")[2] != found.id.lower().partition(":")[2]):
        return None
    return subject_of(provider, found.id)


def subject_of(provider: str, model_id: str) -> str:
    """With a colon, so that a name such as `google/gemma-3`, which any host may use, is never a rate's subject."""
    return model_id if provider == OPENAI else f"{provider}:{model_id}"


def is_billed_by_openai(model: str) -> bool:
    """Going by its name. OpenAI itself never puts a provider before one."""
    if "/" in model or _OPEN_WEIGHTS in model:
        return False
    return not model or bool(_LIKE_OPENAIS.fullmatch(model) or price_list().find_model(model))


@cache
def price_list(provider: str = OPENAI) -> "Provider":
    # Imported on first use, because loading its data would slow every command.
    from genai_prices.data_snapshot import get_snapshot

    return next(each for each in get_snapshot().providers if each.id == provider)
