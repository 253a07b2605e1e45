"""Gets the cards that `register` is pointed at, and decides which of them a key belongs to."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from agentctl.catalog import keyring
from agentctl.catalog.card_reading import Offer, parse_cards, read_card
from agentctl.catalog.files import read_text
from agentctl.core.addresses import checked_address, is_loopback, origin_of
from agentctl.core.cards import AUTH_METHOD, DEFAULT_KEY_ID, SECRET_FIELD
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import CARD_BYTES
from agentctl.models.remote.channel import CARD_PATH
from agentctl.models.remote.directory import fetch_cards, hand_in
from agentctl.models.remote.failures import Outage
from agentctl.models.remote.signing import KEY_VARIABLE, Key, read_key
from agentctl.runs.project import Project

Tell = Callable[[str], None]


def offers_in_file(path: Path, key: Key | None, key_id: str | None = None) -> list[Offer]:
    """`key_id` overrules the card's own, which in turn overrules the key's."""
    if not path.is_file():
        raise InvalidInput(
            f"There is no file {path}.",
            "Give a card's file, or an address that starts with http:// or https://.",
        )
    offers = list(map(read_card, parse_cards(read_text(path, limit=CARD_BYTES), str(path))))
    if key and len({origin_of(offer.registration.remote.url) for offer in offers}) > 1:
        message = f"The cards in {path} name several servers, and a key is for one."
        raise InvalidInput(message, "Register them one by one.")
    keyed = []
    for offer in offers:
        secret = key.secret if key else offer.secret
        own_id = key_id or offer.registration.remote.key_id or DEFAULT_KEY_ID
        keyed.append(_with(offer, Key(own_id, secret)) if secret else offer)
    return keyed


def offers_at(url: str, key: Key | None, spare: Key | None, tell: Tell) -> list[Offer]:
    """`spare` is a key that was not given for this very call, used only if the server wants one."""
    url = checked_address(url)
    try:
        cards, card_url = asyncio.run(fetch_cards(url, key))
    except Outage as outage:
        if key or not spare or outage.fault != "unauthorized":
            raise
        tell(f"{origin_of(url)} wants a key, so the key {spare.id!r} is used.")
        return offers_at(url, spare, None, tell)
    offers = []
    for offer in map(read_card, cards):
        named = offer.registration.remote.url
        if origin_of(named) != origin_of(url):
            where = f"The card at {url} sends callers to another server, {named}."
            if key:
                hint = "The key is not used there. If it belongs there, register that address."
                raise InvalidInput(where, hint)
            tell(where)
        offer = _with(offer, key) if key else offer
        offers.append(_changed(offer, card_url=card_url or named.rstrip("/") + CARD_PATH))
    return offers


def spare_key(project: Project, url: str, key_id: str | None) -> Key | None:
    """One that is kept for this origin already, or else the environment's."""
    origin = origin_of(checked_address(url))
    for agent in project.catalog().agents():
        remote = agent.remote
        is_there = remote and origin_of(remote.url) == origin and key_id in (None, remote.key_id)
        if remote and is_there and (secret := keyring.secret_for(remote.key_handle, url)):
            return Key(remote.key_id or DEFAULT_KEY_ID, secret)
    return read_key(None, project.env, key_id or DEFAULT_KEY_ID)


def send_offer(
    server: str, offer: Offer, key: Key | None, ttl: float | None, name: str | None
) -> dict[str, Any]:
    """Has an `agentctl serve` register the agent in its own workspace."""
    if key is None:
        raise InvalidInput(
            "A server takes only signed registrations.",
            f"Give its key with --key-file or {KEY_VARIABLE}.",
        )
    parts = urlsplit(checked_address(server))
    if offer.secret and parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise InvalidInput(
            f"The card holds a secret, which anyone on the way to {server} could read.",
            "Use an https address, or register the card on that machine.",
        )
    card = _as_card(offer) | ({"name": name} if name else {}) | ({"ttl": ttl} if ttl else {})
    return asyncio.run(hand_in(server, card, key))


def _as_card(offer: Offer) -> dict[str, Any]:
    remote = offer.registration.remote
    interface = {
        "url": remote.url,
        "protocolBinding": remote.binding,
        "protocolVersion": remote.protocol,
        "tenant": remote.tenant,
    }
    auth = {"method": AUTH_METHOD, "key_id": remote.key_id, SECRET_FIELD: offer.secret}
    return {
        "id": remote.card_id,
        "name": remote.title,
        "description": offer.registration.description,
        "supportedInterfaces": [interface],
        "supportedTasks": remote.tasks,
        "skills": [skill.to_dict() for skill in remote.skills],
        "auth": auth if remote.key_id else None,
    }


def _with(offer: Offer, key: Key) -> Offer:
    return Offer(_changed(offer, key_id=key.id).registration, key.secret)


def _changed(offer: Offer, **fields: str) -> Offer:
    remote = replace(offer.registration.remote, **fields)
    return Offer(replace(offer.registration, remote=remote), offer.secret)
