"""The rules of `--allow`, in Claude Code's syntax."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from agentctl.core.errors import InvalidInput
from agentctl.core.supervision import Leave
from agentctl.core.text import did_you_mean
from agentctl.core.tool_names import CLAUDE_CODE_ONLY, TOOL_NAMES
from agentctl.tools.command_scopes import covers_command
from agentctl.tools.grants import Entry, parse_entry
from agentctl.tools.hosts import covers_host, domain_in, host_of, is_private
from agentctl.tools.mcp import names as mcp
from agentctl.tools.sensitive import why_protected

NETWORK = Leave("Network", "", "Network")

_FILE_TOOLS = ("Read", "Write", "Edit")
_KNOWN = (*TOOL_NAMES, *CLAUDE_CODE_ONLY, NETWORK.tool)
_MCP_RULE = re.compile(r"mcp__[^\s*_][^\s*]*?(?:__\S+)?")
_EXAMPLES = "Rules look like Write, 'Edit(src/**)', 'Bash(pytest *)' or mcp__server."


def parse_rules(texts: Iterable[str]) -> list[str]:
    """Each rule once, from texts that may hold several between commas."""
    rules = list(dict.fromkeys(rule for text in texts for rule in _split(text) if rule))
    for rule in rules:
        _check(rule)
    return rules


class Rules:
    def __init__(self, rules: Iterable[str]) -> None:
        self._entries = [parse_entry(rule) for rule in rules]

    def add(self, rule: str) -> None:
        self._entries.append(parse_entry(rule))

    def covers(self, leave: Leave) -> bool:
        return any(_covers(entry, leave) for entry in self._entries)

    @property
    def mcp_servers(self) -> set[str]:
        """The ids of the servers of which something is granted."""
        tools = (entry.tool for entry in self._entries)
        return {mcp.split(tool)[0] for tool in tools if tool.startswith(mcp.PREFIX)}


def _covers(entry: Entry, leave: Leave) -> bool:
    if leave.tool.startswith(mcp.PREFIX):
        # A tool is of no use unless its server may start.
        is_start = leave.tool == mcp.split(leave.tool)[0]
        return (mcp.reaches if is_start else mcp.includes)(entry.tool, leave.tool)
    if entry.tool != leave.tool:
        return False
    if entry.scope is None:
        return not _must_be_named(leave)
    if leave.tool == "Bash":
        return covers_command(entry.scope, leave.subject)
    if leave.tool == "WebFetch":
        host = host_of(leave.subject)
        if _must_be_named(leave):
            return domain_in(entry.scope) == host
        return covers_host(entry.scope, host)
    return leave.tool in _FILE_TOOLS and _covers_file(entry.scope, leave)


def _must_be_named(leave: Leave) -> bool:
    """A caution tells what the subject cannot: a key in the file, a name's private address."""
    if leave.rule == leave.tool:
        return False
    if leave.tool == "WebFetch":
        return bool(leave.caution) or is_private(host_of(leave.subject))
    if leave.tool in _FILE_TOOLS:
        return bool(leave.caution or why_protected(PurePath(leave.subject)))
    return False


def _covers_file(scope: str, leave: Leave) -> bool:
    from agentctl.tools.path_scopes import PathScope, scope_for_path

    if scope == scope_for_path(leave.subject):
        return True
    pattern, path = PathScope(scope, PurePath()), PurePath(leave.subject)
    return pattern.names(path) if _must_be_named(leave) else pattern.covers(path)


def _split(text: str) -> Iterator[str]:
    start = depth = 0
    for match in re.finditer(r"\\.|[(),]", text, re.DOTALL):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if depth < 0:
            break
        if match[0] == "," and depth == 0:
            yield text[start : match.start()].strip()
            start = match.end()
    if depth:
        raise InvalidInput(
            f"The brackets in the rule {text[start:].strip()!r} do not pair up.",
            r"Close each one, or write \( and \) for brackets that belong to a command.",
        )
    yield text[start:].strip()


def _check(rule: str) -> None:
    tool, scope = parse_entry(rule)
    if tool not in _KNOWN and not _MCP_RULE.fullmatch(tool):
        raise InvalidInput(
            f"The rule {rule!r} names no tool.",
            did_you_mean(tool, _KNOWN) or f"The tools are {', '.join(_KNOWN)}. {_EXAMPLES}",
        )
    if "(" in rule and not rule.endswith(")"):
        raise InvalidInput(f"The rule {rule!r} goes on after its bracket.", "Put a comma there.")
    if scope is not None and (fix := _how_to_mend(tool, scope)):
        raise InvalidInput(f"The rule {rule!r} has a pattern that cannot be used.", fix)


def _how_to_mend(tool: str, scope: str) -> str | None:
    if not scope:
        return f"Write {tool} without brackets, or put a pattern in them."
    if tool in _FILE_TOOLS:
        return None if _is_path_pattern(scope) else f"Use .gitignore syntax: '{tool}(src/**)'."
    if tool == "WebFetch":
        host = re.sub(r"^(?:domain:)?(?:\w+://)?|[:/].*", "", scope) or "example.com"
        return None if domain_in(scope) else f"Name only the host: 'WebFetch(domain:{host})'."
    if tool in ("Glob", "Grep"):
        return f"Searches follow the rules for Read: 'Read({scope})'."
    return None if tool == "Bash" else f"{tool} takes no pattern; leave the brackets out."


def _is_path_pattern(scope: str) -> bool:
    from agentctl.tools.path_scopes import PathScope

    try:
        PathScope(scope, PurePath())
    except ValueError:
        return False
    return not scope.startswith(("!", "#", "../"))
