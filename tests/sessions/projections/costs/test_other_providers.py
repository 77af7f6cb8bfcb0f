"""Models that are not OpenAI's."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from genai_prices import Usage, calc_price

from sessions.domain.price_lists import listed_name
from sessions.projections.costs.models import PriceEdition, Rate
from sessions.projections.costs.published import update_price_book
from tests.support.captures import T0, store
from tests.support.chats import calls, completion, counts, request, result, said, user


def by_the_library(provider, model, read, cached=0):
    usage = Usage(input_tokens=read, cache_read_tokens=cached, output_tokens=10)
    at = datetime.fromtimestamp(T0, UTC)
    return calc_price(usage, model, provider_id=provider, genai_request_timestamp=at).total_price


@pytest.mark.parametrize(
    ("name", "provider", "model"),
    [
        ("claude-haiku-4-5-20251001", "anthropic", "claude-haiku-4-5"),
        ("anthropic/claude-sonnet-4.5", "anthropic", "claude-sonnet-4-5"),
        ("claude-sonnet-4-6", "anthropic", "claude-sonnet-4-6"),  # Its long-context surcharge has ended.
        ("models/gemini-2.5-pro", "google", "gemini-2.5-pro"),
        ("grok-4.3", "x-ai", "grok-4.3"),
        ("mistral-large-latest", "mistral", "mistral-large-latest"),
        ("groq/openai/gpt-oss-120b", "groq", "openai/gpt-oss-120b"),
        ("openrouter/deepseek/deepseek-chat", "openrouter", "deepseek/deepseek-chat"),
        ("us.amazon.nova-lite-v1:0", "aws", "us.amazon.nova-lite-v1:0"),
        ("openai/gpt-4o", "openai", "gpt-4o"),
    ],
)
def test_a_model_costs_what_the_library_says(project, name, provider, model):
    for read in (1000, 250_000):
        session = store(project, completion(read, said("Hi"), model=name, usage=counts(read), service_tier="on_demand"))
        assert (session.total_cost, session.cost_complete) == (by_the_library(provider, model, read), True)


@pytest.mark.parametrize(
    "name",
    [
        *("llama3:8b", "mistral-nemo", "deepseek-r1", "Qwen/Qwen3-32B", "google/gemma-3", "ollama/gemini-2.5-pro"),
        *("openai/gpt-oss-120b", "moonshotai/kimi-k2", "openrouter/deepseek/deepseek-chat:free"),
        *("deepseek-chat", "gemini-2.5-flash-image"),
    ],
)
def test_a_model_whose_price_is_in_doubt_has_none(project, name):
    session = store(project, completion("a", said("Hi"), model=name))
    assert (session.total_cost, session.cost_complete) == (0, False)


def test_each_request_of_a_task_meets_its_models_own_threshold(project):
    model, asked, call = "gemini-2.5-pro", user("Go"), calls("call_0")
    cached = counts(210_000, prompt_tokens_details={"cached_tokens": 5000})
    session = store(
        project,
        *(request("a", asked), completion("a", call, model=model, usage=counts(150_000))),
        *(request("b", asked, call, result("call_0")), completion("b", said("Hi"), model=model, usage=cached)),
    )
    expected = by_the_library("google", model, 150_000) + by_the_library("google", model, 210_000, 5000)
    assert (session.task_count, session.total_cost) == (1, expected)


def test_a_store_with_only_openais_rates_gains_the_others_for_past_days_too(project):
    Rate.objects.filter(subject=listed_name("claude-haiku-4-5")).delete()
    PriceEdition.objects.update(name="genai-prices 0.4.0, rates.toml 0123456789ab")
    update_price_book()
    assert store(project, completion("a", said("Hi"), model="claude-haiku-4-5")).total_cost == Decimal("0.00015")


def test_the_prices_page_shows_the_models_in_use_or_those_of_one_provider(project, member, signed_in):
    store(project, completion("a", said("Hi"), model="claude-haiku-4-5-20251001"))
    browser = signed_in(member("admin"))

    def listed(query):
        return {rate.subject for rate, _ in browser.get(f"/p/default/costs/prices/{query}").context["models"]}

    assert listed("") == {"anthropic:claude-haiku-4-5"}
    assert {name.partition(":")[0] for name in listed("?all=groq")} == {"groq"}
    assert {"gpt-4o", "anthropic:claude-haiku-4-5"} & listed("?all") == {"gpt-4o"}
