"""Fetches cards from a server, and hands one to an `agentctl serve`."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, TypeGuard
from urllib.parse import urlsplit

from agentctl.core.limits import CARD_BYTES
from agentctl.models.remote.channel import CARD_PATH, Channel, json_of, reason_in
from agentctl.models.remote.failures import Outage
from agentctl.models.remote.signing import Key

SECONDS = 20

_OLDER_CARD_PATH = "/.well-known/agent.json"


class Fetched(NamedTuple):
    cards: list[dict[str, Any]]
    card_url: str | None
    """None when they came as a list."""


async def fetch_cards(url: str, key: Key | None) -> Fetched:
    """`url` is a card's, an agent's, or the root of a server that may have many."""
    refusals = []
    async with _channel(url, key) as channel:
        for place in _places(url):
            response = await channel.get(place)
            content = json_of(response) if response.is_success else None
            if _is_card(content):
                return Fetched([content], place)
            if isinstance(content, list) and content and all(map(_is_card, content)):
                return Fetched(content, None)
            if not response.is_success and response.status_code not in (404, 405):
                refusals.append(channel.refusal(response))
    if refusals:
        raise min(refusals, key=lambda refusal: refusal.fault != "unauthorized")
    raise Outage(
        f"No agent card was found at {', '.join(_places(url))}.",
        "Give the address of the card itself, or a file that holds it.",
    )


async def hand_in(server: str, card: Mapping[str, Any], key: Key) -> dict[str, Any]:
    async with _channel(server, key) as channel:
        response = await channel.post(f"{server.rstrip('/')}/register", json=card)
    content = json_of(response)
    if response.status_code == 401 or response.is_redirect:
        raise channel.refusal(response)
    if not response.is_success:
        raise Outage(f"{server} did not take the card: {reason_in(response)}")
    if not (isinstance(content, dict) and content.get("success") is True):
        raise Outage(f"{server} did not confirm the registration.", "Is it an `agentctl serve`?")
    return content


@asynccontextmanager
async def _channel(url: str, key: Key | None) -> AsyncIterator[Channel]:
    try:
        async with asyncio.timeout(SECONDS), Channel(url, key, CARD_BYTES) as channel:
            yield channel
    except TimeoutError:
        raise Outage(f"{url} gave no answer within {SECONDS}s.", fault="timeout") from None


def _places(url: str) -> list[str]:
    parts, base = urlsplit(url), url.rstrip("/")
    if parts.path.endswith(".json") or parts.query:
        return [url]
    listing = [] if parts.path.rstrip("/").endswith("/agents") else [f"{base}/agents"]
    cards = [base + CARD_PATH, base + _OLDER_CARD_PATH]
    return [*listing, *cards, url] if listing else [base, *cards]


def _is_card(content: object) -> TypeGuard[dict[str, Any]]:
    if not isinstance(content, dict):
        return False
    return "name" in content and ("url" in content or "supportedInterfaces" in content)
