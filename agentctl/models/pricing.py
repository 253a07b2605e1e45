"""Token prices, from the user's settings or else from `genai-prices`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import product
from types import MappingProxyType
from typing import TYPE_CHECKING, Protocol

from agentctl.core.settings import Price, Settings
from agentctl.models.refs import PROVIDERS, is_claude_code, is_embedded, split_context_suffix

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider
    from pydantic_ai.messages import ModelResponse

TOKENS_PER_PRICE_UNIT = 1_000_000
# Expensive speed tiers that a request must ask for. The others can be an account's default.
OPT_IN_SPEEDS = {"fast", "ultrafast"}
# Some prices change with the time of day, and a request may wait for its turn.
LOOK_AHEAD = timedelta(hours=1)
# What Anthropic and OpenAI charge. It is used where no price for a search is listed.
SEARCH_DOLLARS = 0.01


class Pricing(Protocol):
    @property
    def base_price(self) -> Price:
        """The price of a short request, without caching."""

    @property
    def search_price(self) -> float:
        """Dollars for one web search. `cost` includes them, and `max_cost` does not."""

    def cost(self, response: "ModelResponse") -> float | None:
        """The cost in dollars; None if the response's token counts are inconsistent."""

    def max_cost(self, input_tokens: int, output_tokens: int) -> float:
        """The cost at the highest rate that can apply."""


def has_price(ref: str, settings: Settings, env: Mapping[str, str] = MappingProxyType({})) -> bool:
    """Whether a dollar budget can be enforced. With `env`, the server's URL is looked up too."""
    return is_claude_code(ref) or find_pricing(ref, settings, env) is not None


def find_pricing(ref: str, settings: Settings, env: Mapping[str, str]) -> Pricing | None:
    if ref in settings.prices:
        return _FlatPricing(settings.prices[ref])
    if is_embedded(ref):
        return _FlatPricing(Price(input=0, output=0))
    from genai_prices.data_snapshot import get_snapshot

    provider, _, name = ref.partition(":")
    # Try the URL first: another company may sell the same model at a different price.
    for provider_id, url in ((None, PROVIDERS[provider].url(env)), (provider, None)):
        with suppress(LookupError):
            return _ListedPricing(*get_snapshot().find_provider_model(name, None, provider_id, url))
    return None


def context_window(ref: str) -> int | None:
    """How many tokens of input the model takes, where that is listed."""
    from genai_prices.data_snapshot import get_snapshot

    provider, _, name = ref.partition(":")
    with suppress(LookupError):
        return get_snapshot().find_provider_model(name, None, provider, None)[1].context_window
    return None


def lowered_prices(settings: Settings, own: Settings, env: Mapping[str, str]) -> dict[str, Price]:
    """The prices in `settings` that are below the user's `own`, or else the listed ones.

    A model that an added alias puts in the place of another is held to that one's price too.
    """
    replaced: dict[str, list[str]] = {}
    for name in settings.aliases:
        replaced.setdefault(_target(name, settings), []).append(_target(name, own))
    lowered = {}
    for ref, price in settings.prices.items():
        if price != own.prices.get(ref):
            known = (_base_price(name, own, env) for name in (ref, *replaced.get(ref, ())))
            if any(k and (price.input < k.input or price.output < k.output) for k in known):
                lowered[ref] = price
    return lowered


def _target(name: str, settings: Settings) -> str:
    """The reference that a name stands for, after its aliases."""
    for _ in settings.aliases:
        name = settings.aliases.get(name, name)
    name = split_context_suffix(name)[0]
    provider, *model = re.split("[:/]", name, maxsplit=1)
    return f"{provider.lower()}:{model[0].strip()}" if model else name


def _base_price(ref: str, settings: Settings, env: Mapping[str, str]) -> Price | None:
    if ref in settings.prices:
        return settings.prices[ref]
    refs = [ref] if ":" in ref else [f"{provider}:{ref}" for provider in PROVIDERS]
    found = (find_pricing(r, settings, env) for r in refs if r.partition(":")[0] in PROVIDERS)
    pricing = next(filter(None, found), None)
    return pricing.base_price if pricing else None


def _searches(response: "ModelResponse") -> int:
    return response.usage.details.get("web_search_requests", 0)


class _FlatPricing:
    search_price = SEARCH_DOLLARS

    def __init__(self, price: Price) -> None:
        self._price = price

    @property
    def base_price(self) -> Price:
        return self._price

    def cost(self, response: "ModelResponse") -> float:
        tokens = self.max_cost(response.usage.input_tokens, response.usage.output_tokens)
        return tokens + _searches(response) * self.search_price

    def max_cost(self, input_tokens: int, output_tokens: int) -> float:
        spent = input_tokens * self._price.input + output_tokens * self._price.output
        return spent / TOKENS_PER_PRICE_UNIT


class _ListedPricing:
    def __init__(self, provider: "Provider", model: "ModelInfo") -> None:
        self._provider = provider
        self._model = model

    @property
    def base_price(self) -> Price:
        from genai_prices import Usage

        tokens = 1000
        usage = Usage(input_tokens=tokens, output_tokens=tokens)
        price, scale = (
            self._model.calc_price(usage, self._provider),
            TOKENS_PER_PRICE_UNIT // tokens,
        )
        return Price(float(price.input_price * scale), float(price.output_price * scale))

    def cost(self, response: "ModelResponse") -> float | None:
        # OpenRouter's price depends on whom it routes to, so it states what it charged.
        if response.provider_name == "openrouter" and response.usage.cost is not None:
            return float(response.usage.cost)
        try:
            price = self._model.calc_price(
                response.usage, self._provider, price_context=response.provider_details
            )
        except ValueError:
            return None
        is_unlisted = _searches(response) and not self._listed_search_price
        return float(price.total_price) + is_unlisted * _searches(response) * SEARCH_DOLLARS

    @property
    def search_price(self) -> float:
        return self._listed_search_price or SEARCH_DOLLARS

    @property
    def _listed_search_price(self) -> float:
        from genai_prices import Usage

        return float(self._model.calc_price(Usage(web_searches=1), self._provider).total_price)

    def max_cost(self, input_tokens: int, output_tokens: int) -> float:
        from genai_prices import Usage

        # Input that is written to the cache can cost more than plain input.
        plain, cached = (
            Usage(input_tokens=input_tokens, output_tokens=output_tokens, cache_write_tokens=tokens)
            for tokens in (0, input_tokens)
        )
        costs = (
            price.calc_price(usage)["total_price"]
            for price in self._possible_prices()
            for usage in ((plain, cached) if price.cache_write_mtok else (plain,))
        )
        return float(max(costs))

    def _possible_prices(self) -> list["ModelPrice"]:
        """The rates that a request may be billed at. Each is given once, as pricing is slow."""
        now = datetime.now(UTC)
        # A company that resells a model does not offer its maker's tiers.
        is_own = any(model is self._model for model in self._provider.models)
        variants = [variant.when for variant in self._model.price_variants or () if is_own]
        contexts = [when for when in variants if OPT_IN_SPEEDS.isdisjoint(when.values())]
        prices: list[ModelPrice] = []
        for moment, context in product((now, now + LOOK_AHEAD), (None, *contexts)):
            if (price := self._model.get_prices(moment, context)) not in prices:
                prices.append(price)
        return prices
