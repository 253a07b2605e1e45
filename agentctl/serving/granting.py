"""The tools of a served agent: those that its file lists and the operator has granted."""

from collections.abc import Iterator, Sequence

from agentctl.core.agent import AgentSpec
from agentctl.core.tool_names import NEED_LEAVE, READERS
from agentctl.tools.grants import EVERY_TOOL, grant_for, parse_entry
from agentctl.tools.mcp import names as mcp


def served_tools(agent: AgentSpec, rules: Sequence[str]) -> tuple[str, ...]:
    entries = [
        *(entry for tool in READERS for entry in _reader(agent, tool, rules)),
        *(entry for tool in NEED_LEAVE for entry in _asker(agent, tool, rules)),
        *_of_servers(agent, rules),
    ]
    return tuple(dict.fromkeys(entries))


def shown_tools(tools: Sequence[str], rules: Sequence[str]) -> list[str]:
    """A whole tool that only patterns grant is shown as those patterns."""
    shown: list[str] = []
    for entry in tools:
        scopes = _scopes(rules, entry) if entry in NEED_LEAVE else [None]
        shown += _entries(entry, None if None in scopes else scopes)
    return shown


def _reader(agent: AgentSpec, tool: str, rules: Sequence[str]) -> list[str]:
    """Reading asks for no leave, so the rules' patterns become the tool's own."""
    own, granted = grant_for(agent, tool), _scopes(rules, tool, "Read")
    if own is None:
        return []
    if None in granted:
        return _entries(tool, own.only)
    return _entries(tool, [scope for scope in granted if own.only is None or scope in own.only])


def _asker(agent: AgentSpec, tool: str, rules: Sequence[str]) -> list[str]:
    own = grant_for(agent, tool)
    return _entries(tool, own.only) if own and _scopes(rules, tool) else []


def _of_servers(agent: AgentSpec, rules: Sequence[str]) -> Iterator[str]:
    listed = [EVERY_TOOL] if agent.tools is None else agent.tools
    denied = _server_entries(agent.disallowed_tools)
    for rule in _server_entries(rules):
        for own in _server_entries(listed):
            narrower = own if mcp.includes(rule, own) else rule if mcp.includes(own, rule) else None
            if narrower and not any(mcp.includes(denial, narrower) for denial in denied):
                yield narrower


def _server_entries(entries: Sequence[str]) -> list[str]:
    whole = (tool for tool, scope in map(parse_entry, entries) if scope is None)
    named = (f"{mcp.PREFIX}*" if tool == EVERY_TOOL else tool for tool in whole)
    return [tool for tool in named if tool.startswith(mcp.PREFIX)]


def _scopes(rules: Sequence[str], *tools: str) -> list[str | None]:
    return [entry.scope for entry in map(parse_entry, rules) if entry.tool in tools]


def _entries(tool: str, scopes: Sequence[str | None] | None) -> list[str]:
    return [tool] if scopes is None else [f"{tool}({scope})" for scope in scopes]
