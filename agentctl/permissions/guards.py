"""Applies `Guards`: takes tools from an agent, and finds the rule that covers a call."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from agentctl.core.agent import NAMESPACE, AgentSpec
from agentctl.core.guards import Guards
from agentctl.core.model import PermissionRequest
from agentctl.core.subagents import DEFAULT_SUBAGENT
from agentctl.core.tool_names import READ_TOOLS, TOOL_ALIASES, TOOLS_NEEDING_PERMISSION, WRITE_TOOLS
from agentctl.permissions import mcp_names
from agentctl.permissions.commands import denies_command
from agentctl.permissions.grants import EXCEPT, Rule, parse_rule, scopes_for
from agentctl.permissions.hosts import denies_host, url_host
from agentctl.permissions.shell_syntax import named_files

ASKED_BY = "The ask rule {} covers it."
FILE_TOOLS = (*READ_TOOLS, *WRITE_TOOLS)
# The argument that a rule's scope is about.
SUBJECT_ARGUMENTS = {
    **dict.fromkeys(("Read", *WRITE_TOOLS), "file_path"),
    **dict.fromkeys(("Glob", "Grep"), "path"),
    "Bash": "command",
    "WebFetch": "url",
    "WebSearch": "query",
    "Agent": "subagent_type",
    "Skill": "skill",
}

_DENIED_IN_PLAN_MODE = (*WRITE_TOOLS, "Bash", "mcp__*")
_PARAMETER = re.compile(r"([\w-]+)\s*:\s*(.*)", re.DOTALL)


@lru_cache(maxsize=1024)  # Each step of an agent asks again.
def guards_for(guards: Guards, agent: AgentSpec) -> Guards:
    """The guards, together with the agent's own denials and permission mode."""
    mode = agent.options.permission_mode
    own = Guards(deny=agent.disallowed_tools, plan=mode == "plan", dont_ask=mode == "dontAsk")
    return guards | own


def guards_in_worktree(guards: Guards, root: Path, folder: Path, top: Path, copy: Path) -> Guards:
    """The guards for `folder`, a worktree's copy of `root`.

    `top` and `copy` are the roots of the checkout and the worktree. A rule about a file of the
    checkout also covers its copy, and the other way round.
    """
    from agentctl.permissions.paths import DeniedPaths, copied_scope  # RE2 is slow to load

    def with_copies(rules: tuple[str, ...]) -> tuple[str, ...]:
        added = []
        for tool, scope in map(parse_rule, rules):
            if tool in FILE_TOOLS and scope:
                parts = scope.split(EXCEPT)
                inside = EXCEPT.join(copied_scope(part, top, copy) for part in parts)
                outside = EXCEPT.join(copied_scope(part, None, root) for part in parts)
                added.append(f"{tool}({inside})")
                # The worktree is inside the checkout, and must not be covered as a whole.
                with suppress(ValueError):
                    if not DeniedPaths([outside], root).covers(folder):
                        added.append(f"{tool}({outside})")
        return tuple(dict.fromkeys((*rules, *added)))

    return msgspec.structs.replace(
        guards, deny=with_copies(guards.deny), ask=with_copies(guards.ask)
    )


@lru_cache(maxsize=1024)
def restrict(agent: AgentSpec, guards: Guards) -> AgentSpec:
    """The agent with what the guards deny added to its `disallowed_tools`."""
    denied = (
        # `disallowed_tools` would take the whole tool away for a rule about one parameter.
        *(rule for rule in guards.deny if not (rule.startswith(mcp_names.PREFIX) and "(" in rule)),
        *(_DENIED_IN_PLAN_MODE if guards.plan else ()),
        *(("AskUserQuestion",) if guards.dont_ask else ()),
    )
    if not denied:
        return agent
    joined = tuple(dict.fromkeys((*agent.disallowed_tools, *denied)))
    return msgspec.structs.replace(agent, disallowed_tools=joined)


def rule_for_call(
    rules: Iterable[str], tool: str, arguments: Mapping[str, Any], root: Path
) -> str | None:
    """The first of these deny or ask rules that covers a call."""
    tool = TOOL_ALIASES.get(tool, tool)
    return next((text for text in rules if _covers(parse_rule(text), tool, arguments, root)), None)


def rule_for_request(rules: Iterable[str], request: PermissionRequest, root: Path) -> str | None:
    """The first of these deny or ask rules that covers a request. None covers a server's start."""
    if request.tool == mcp_names.split(request.tool)[0]:
        return None
    arguments = {SUBJECT_ARGUMENTS.get(request.tool, ""): request.subject}
    return rule_for_call(rules, request.tool, arguments, root)


def asks_permission(tool: str) -> bool:
    """Whether every call to the tool asks for permission."""
    return tool in TOOLS_NEEDING_PERMISSION or tool.startswith(mcp_names.PREFIX)


def denies_name(guards: Guards, tool: str, name: str) -> bool:
    """Whether `Agent` or `Skill` may not be called with this name."""
    return rule_for_call(guards.deny, tool, {SUBJECT_ARGUMENTS[tool]: name}, Path()) is not None


def denies_read(guards: Guards, root: Path, path: Path) -> bool:
    return _covers_paths(path_scopes(guards.deny, "Read"), [str(path)], root)


def path_scopes(rules: Iterable[str], *tools: str) -> list[str]:
    """The paths that the rules name for these tools."""
    return list(filter(None, scopes_for(rules, *tools)))


def _covers(rule: Rule, tool: str, arguments: Mapping[str, Any], root: Path) -> bool:
    is_mcp = tool.startswith(mcp_names.PREFIX)
    if mcp_names.is_denied([rule.tool], tool) if is_mcp else rule.applies_to(tool):
        if not rule.scope or _covers_parameter(rule.scope, tool, arguments):
            return True
    elif not (rule.scope and rule.tool in ("Read", *WRITE_TOOLS)):
        return False
    subject = str(arguments.get(SUBJECT_ARGUMENTS.get(tool, "")) or "")
    if rule.tool in FILE_TOOLS:
        used = named_files(subject) if tool == "Bash" else [(tool, subject)]
        kind = READ_TOOLS if rule.tool in READ_TOOLS else WRITE_TOOLS
        return _covers_paths([rule.scope], [path for use, path in used if use in kind], root)
    if tool == "Bash":
        return denies_command(rule.scope, subject)
    if tool == "WebFetch":
        try:
            return denies_host(rule.scope, url_host(subject))
        except ValueError:
            return False  # The tool refuses such an address.
    if tool == "Agent":
        subject = subject or DEFAULT_SUBAGENT
    return not is_mcp and _covers_name(rule.scope, subject)


def _covers_parameter(scope: str, tool: str, arguments: Mapping[str, Any]) -> bool:
    """Whether a scope of the form `parameter:value` matches."""
    match = _PARAMETER.fullmatch(scope)
    if not match or match[1] == SUBJECT_ARGUMENTS.get(tool):
        return False
    value = arguments.get(match[1])
    if value is None or isinstance(value, dict | list):
        return False
    pattern = re.sub(r"[?\[]", r"[\g<0>]", match[2])
    return fnmatchcase(value if isinstance(value, str) else json.dumps(value), pattern)


def _covers_name(scope: str, name: str) -> bool:
    """A rule without a plugin's prefix also covers the name with one."""
    scope, name = (
        text.strip().casefold().removeprefix("/").removeprefix(NAMESPACE) for text in (scope, name)
    )
    patterns = (scope, re.sub(r"[ :]\*\Z", "", scope))
    return any(fnmatchcase(each, p) for each in (name, name.rpartition(":")[2]) for p in patterns)


def _covers_paths(scopes: Sequence[str], paths: Sequence[str], root: Path) -> bool:
    if not (scopes and paths):
        return False
    from agentctl.permissions.paths import DeniedPaths, real_path  # RE2 is slow to load

    root = real_path(root)
    try:
        named = (Path.home() / path[2:] if path.startswith("~/") else root / path for path in paths)
        return any(map(DeniedPaths(scopes, root).covers, named))
    except (ValueError, RecursionError):
        return False  # The tools refuse a bad path or pattern, and say why.
