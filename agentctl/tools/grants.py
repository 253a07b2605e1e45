"""Which tools an agent has, from entries such as `Read`, `LS` and `Read(src/**)`."""

from collections.abc import Iterable
from typing import NamedTuple

from agentctl.core.agent import AgentSpec

ALIASES = {"LS": "Glob"}
EVERY_TOOL = "*"


class Entry(NamedTuple):
    tool: str
    scope: str | None
    """What stands in the brackets; None for the whole tool."""


class Grant(NamedTuple):
    only: tuple[str, ...] | None
    """The scopes that the tool is limited to; None for no limit."""
    never: tuple[str, ...]


def parse_entry(text: str) -> Entry:
    name, bracket, rest = (part.strip() for part in text.partition("("))
    return Entry(ALIASES.get(name, name), rest.removesuffix(")").strip() if bracket else None)


def grant_for(agent: AgentSpec, tool: str) -> Grant | None:
    allowed = [None] if agent.tools is None else _scopes(agent.tools, tool)
    denied = _scopes(agent.disallowed_tools, tool)
    if not allowed or not all(denied):
        return None
    if tool in ("Glob", "Grep"):
        # A search would show what the agent has been forbidden to read.
        denied += _scopes(agent.disallowed_tools, "Read")
    only = None if None in allowed else tuple(filter(None, allowed))
    return Grant(only, tuple(filter(None, denied)))


def _scopes(entries: Iterable[str], tool: str) -> list[str | None]:
    return [entry.scope for entry in map(parse_entry, entries) if entry.tool in (tool, EVERY_TOOL)]
