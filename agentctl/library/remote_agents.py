"""Registers and unregisters remote agents in a workspace."""

import time
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from agentctl.catalog import keyring
from agentctl.catalog.card_parser import ParsedCard, parse_card
from agentctl.catalog.catalog import Catalog
from agentctl.catalog.files import read_if_file
from agentctl.catalog.names import check_new_name, to_valid_name
from agentctl.catalog.registrations import Registration
from agentctl.core.agent import AgentSpec, RemoteEndpoint
from agentctl.core.cards import AgentCard, card_with_secret
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.journal.errors import translate_decode_errors
from agentctl.journal.removals import Removal
from agentctl.project.project import Project
from agentctl.project.transaction import WorkspaceTransaction

_MAX_TTL = 100 * 365 * 86400
# For this long, "not found" can say that an agent has expired.
_KEEP_EXPIRED_SECONDS = 7 * 86400


def register(
    project: Project,
    card: Mapping[str, Any] | AgentCard,
    *,
    ttl: float | None = None,
    name: str | None = None,
    force: bool = False,
) -> AgentSpec:
    """Registers a card, offline. `ttl` is in seconds; `force` lets a name change its address."""
    parsed = parse_card(card_with_secret(card) if isinstance(card, AgentCard) else card)
    return register_all(project, [parsed], ttl=ttl, name=name, force=force)[0]


def register_all(
    project: Project,
    cards: Sequence[ParsedCard],
    *,
    ttl: float | None = None,
    name: str | None = None,
    force: bool = False,
) -> list[AgentSpec]:
    """Registers the cards in one transaction."""
    if ttl is not None and not (isinstance(ttl, int | float) and 0 < ttl <= _MAX_TTL):
        raise InvalidInput(f"A time to live of {ttl!r} cannot be kept.", "Give seconds above 0.")
    named = _assign_names(cards, name)
    # Check before locking, so that a typo does not create a workspace in this folder.
    catalog = project.catalog()
    for agent_name, card in named.items():
        _find_replaced(catalog, agent_name, card.registration.remote.url, force)
    agents = []
    with ExitStack() as undo:
        with project.transaction() as transaction:
            registrations = transaction.catalog.registrations
            superseded = list(registrations.expired.values())
            _drop_long_expired(transaction, keep=named)
            for agent_name, card in named.items():
                remote = card.registration.remote
                previous = _find_replaced(transaction.catalog, agent_name, remote.url, force)
                superseded += [previous] if previous else []
                remote = _store_key(card, previous.remote if previous else None)
                undo.callback(keyring.delete_secret, remote.key_handle)
                expires = None if ttl is None else time.time() + ttl
                registration = replace(card.registration, remote=replace(remote, expires=expires))
                path = registrations.path_of(agent_name)
                _write_file(transaction, path, registration.dump())
                agents.append(registration.to_spec(path))
        undo.pop_all()
    _forget_keys(superseded)
    return agents


def find_registered_name(project: Project, reference: str) -> str | None:
    """Returns the remote agent that a reference names, even if it is expired or broken."""
    catalog = project.catalog()
    try:
        agent = catalog.resolve(reference).agent
    except AgentNotFound as error:
        if error.broken_file:
            path = Path(error.broken_file)
            return path.stem if path.parent == catalog.registrations.folder else None
        expired = catalog.registrations.find_expired(error.name)
        return expired.name if expired else None
    return agent.name if agent.remote else None


def unregister(project: Project, name: str) -> str:
    """Removes a registration and returns its path. `restore` gets the card back, not the secret."""
    with project.transaction() as transaction:
        registrations = transaction.catalog.registrations
        agents = transaction.catalog.named(name, "remote")
        path, expired = registrations.path_of(name), list(registrations.expired.values())
        label = transaction.workspace.display(path)
        for agent in agents:
            assert agent.remote is not None
            saved = Registration(agent.description, replace(agent.remote, key_handle=None)).dump()
            removal = Removal(name, "remote", label, "deleted", time.time(), content=saved)
            transaction.log_removal(removal)
        _write_file(transaction, path, None)
    _forget_keys([*agents, *expired])
    return label


def restore(project: Project, removal: Removal, name: str | None) -> AgentSpec:
    with translate_decode_errors():
        registration = msgspec.json.decode(removal.content or b"", type=Registration)
    expires = registration.remote.expires
    ttl = None if expires is None else expires - time.time()
    if ttl is not None and ttl <= 0:
        message = f"{removal.name} has expired since it was deleted."
        raise InvalidInput(message, "Register it again.")
    [agent] = register_all(project, [ParsedCard(registration)], ttl=ttl, name=name or removal.name)
    with project.transaction() as transaction:
        transaction.mark_restored(removal)
    return agent


def check_name_fits_one(cards: Sequence[ParsedCard], name: str | None) -> None:
    if name is not None and len(cards) > 1:
        message = f"There are {len(cards)} agents, and --as names one."
        raise InvalidInput(message, "Register them one by one.")


def _assign_names(cards: Sequence[ParsedCard], name: str | None) -> dict[str, ParsedCard]:
    check_name_fits_one(cards, name)
    named: dict[str, ParsedCard] = {}
    for card in cards:
        title = card.registration.remote.title
        try:
            agent_name = check_new_name(to_valid_name(title) if name is None else name)
        except InvalidInput as error:
            hint = error.hint if name is not None else "Give it another name with --as NAME."
            raise InvalidInput(error.message, hint) from None
        if named.setdefault(agent_name, card) is not card:
            message = f"Two of the cards would be called {agent_name!r}."
            raise InvalidInput(message, "Register them one by one, with --as.")
    return named


def _find_replaced(catalog: Catalog, name: str, url: str, force: bool) -> AgentSpec | None:
    """Returns the registration that this one would replace. Raises if the name is unavailable."""
    rename_hint = "Give the remote one another name with --as NAME."
    try:
        agent = catalog.resolve(name).agent
    except AgentNotFound as error:
        if error.broken_file and Path(error.broken_file).parent != catalog.registrations.folder:
            raise InvalidInput(f"{error.broken_file} has the name {name!r}.", rename_hint) from None
        return None
    if agent.remote is None:
        raise InvalidInput(f"There is a {agent.kind} agent called {name!r} here.", rename_hint)
    if agent.remote.url.rstrip("/") != url.rstrip("/") and not force:
        hint = f"Move it to {url} with --force, or keep both with --as NAME."
        raise InvalidInput(f"{name} is registered at another address, {agent.remote.url}.", hint)
    return agent


def _store_key(card: ParsedCard, previous: RemoteEndpoint | None) -> RemoteEndpoint:
    """Stores the card's secret, or else keeps the previous one if the origin is unchanged."""
    remote, secret = card.registration.remote, card.secret
    if secret is None and previous and remote.key_id in (None, previous.key_id):
        secret = keyring.load_secret(previous.key_handle, remote.url)
        remote = replace(remote, key_id=previous.key_id) if secret else remote
    handle = keyring.store_secret(remote.url, secret) if secret else remote.key_handle
    return replace(remote, key_handle=handle)


def _drop_long_expired(transaction: WorkspaceTransaction, keep: Container[str]) -> None:
    registrations, cutoff = transaction.catalog.registrations, time.time() - _KEEP_EXPIRED_SECONDS
    for name, agent in registrations.expired.items():
        if name not in keep and agent.remote and (agent.remote.expires or 0) < cutoff:
            _write_file(transaction, registrations.path_of(name), None)


def _write_file(transaction: WorkspaceTransaction, path: Path, content: bytes | None) -> None:
    transaction.write(path, read_if_file(path), content)


def _forget_keys(agents: Sequence[AgentSpec]) -> None:
    for agent in agents:
        keyring.delete_secret(agent.remote.key_handle if agent.remote else None)
