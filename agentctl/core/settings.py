"""The keys of `agentctl.toml`."""

from typing import Annotated

import msgspec

Positive = Annotated[int, msgspec.Meta(gt=0)]


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens."""

    input: Annotated[float, msgspec.Meta(ge=0)]
    output: Annotated[float, msgspec.Meta(ge=0)]


class Limits(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None leaves a limit to the next source."""

    max_parallel: Positive | None = None
    rate: Annotated[float, msgspec.Meta(gt=0)] | None = None
    """Requests a minute."""
    budget: Annotated[float, msgspec.Meta(ge=0)] | None = None
    """US dollars."""
    token_budget: Positive | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] | str | None = None
    """Seconds, or a text such as `5m`."""
    max_turns: Positive | None = None
    max_tokens: Positive | None = None


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str | None = None
    """The default model, for steps and agents that name none."""
    max_parallel: Positive = 8
    max_turns: Positive = 50
    max_tokens: Positive | None = None
    aliases: dict[str, str] = {}
    """A tier or nickname, such as `sonnet`, to the model that it stands for."""
    prices: dict[str, Price] = {}
    """By model, such as `openai:my-model`."""
    plugins: dict[str, str] = {}
    """A plugin's name to its folder."""
