"""The MCP servers of one run: which ones an agent gets, and when they start."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentctl.core.agent import AgentSpec
from agentctl.core.model import Supervisor
from agentctl.permissions import mcp_names
from agentctl.permissions.grants import EVERY_TOOL, parse_rule
from agentctl.permissions.rules import AllowRules
from agentctl.tools.mcp.config import (
    PROJECT_FILE,
    McpServer,
    McpStartError,
    ServerSources,
    load_project_servers,
    parse_servers,
)
from agentctl.tools.mcp.tool import McpTool, wrap_tools

if TYPE_CHECKING:
    from agentctl.tools.mcp.connection import McpConnection


class McpServerPool:
    def __init__(
        self,
        root: Path,
        env: Mapping[str, str],
        rules: AllowRules,
        user_servers: Mapping[str, Mapping[str, Any]],
        warn: Callable[[str], None],
        sources: ServerSources | None = None,
    ) -> None:
        self._sources = sources
        self._root = root
        self._env = env
        self._rules = rules
        self._user_servers = parse_servers(user_servers, from_project=False)
        self._warn = warn
        self._connections: dict[str, McpConnection] = {}
        """By `_key`, since two agents may each define a server of one name."""
        self._is_closed = False

    def servers_for(self, agent: AgentSpec) -> list[McpServer]:
        """The servers that an agent uses. Raises InvalidInput if one's settings are invalid."""
        # An agent that has every tool gets a project's server only once that is granted, so
        # that the mere presence of `.mcp.json` neither asks nor pauses.
        implied = [*self._user_servers, *self._rules.mcp_servers] if _has_every_tool(agent) else []
        if not (named := (*_listed_mcp_tools(agent), *implied)):
            return []
        entries = [
            entry
            for entry in named
            if not mcp_names.is_denied(agent.disallowed_tools, mcp_names.split(entry)[0])
        ]
        known = self._known_servers(agent, [mcp_names.split(entry)[0] for entry in entries])
        wanted = [
            server
            for server in known.values()
            if any(mcp_names.matches_server(entry, server.id) for entry in entries)
            and not mcp_names.is_denied(agent.disallowed_tools, server.id)
        ]
        for server in wanted:
            server.parse()
        return wanted

    async def tools_for(self, agent: AgentSpec, supervisor: Supervisor) -> list[McpTool]:
        """Starts the agent's servers, with permission, and returns the tools that it has."""
        wanted = self.servers_for(agent)
        if _has_every_tool(agent) and not any(server.from_project for server in wanted):
            self._warn_about_project_file(agent)
        if not wanted:
            return []
        # Ask for all permissions first: servers then start in parallel, and never during a pause.
        permitted = [server for server in wanted if await self._may_start(server, supervisor)]
        outcomes = await asyncio.gather(
            *map(self._start_and_list_tools, permitted), return_exceptions=True
        )
        tools: list[McpTool] = []
        for server, outcome in zip(permitted, outcomes, strict=True):
            named = [
                entry
                for entry in _listed_mcp_tools(agent)
                if mcp_names.matches_server(entry, server.id)
            ]
            if isinstance(outcome, McpStartError) and not named:
                self._warn(f"{outcome}\nAgents that do not name it continue without it.")
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                for entry in named:
                    if not _matches_any([entry], outcome):
                        self._warn(f"The MCP server {server.name!r} has nothing for {entry}.")
                tools += (tool for tool in outcome if _agent_has_tool(agent, tool))
        for tool in tools:
            if problems := tool.listed.parameters.problems:
                self._warn(
                    f"The schema of {tool.id} is simplified, since providers refuse "
                    f"{' and '.join(problems[:3])}."
                )
        return tools

    async def aclose(self) -> None:
        self._is_closed = True
        await asyncio.gather(*(connection.aclose() for connection in self._connections.values()))

    def _known_servers(self, agent: AgentSpec, ids: list[str]) -> dict[str, McpServer]:
        """The servers by id. A file is read only for an id that the sources above it lack."""
        sources, known = self._sources, dict(self._user_servers)
        if not (sources and ids):
            return {**self._project_servers, **known} if {*ids} - {*known} else known
        # The user's servers win, so that a project cannot impersonate one that they have granted.
        for server in sources.of_agent(agent):
            if known.setdefault(server.id, server) is not server:
                self._warn(f"Your MCP server {server.name!r} replaces the one in {server.origin}.")
        for missing in sorted({*ids} - {*known}):
            known = {server.id: server for server in sources.of_plugins(missing)} | known
        if {*ids} - {*known}:
            known = self._project_servers | known
        if {*ids} - {*known}:
            known = {server.id: server for server in sources.of_claude_code(agent)} | known
        return known

    @cached_property
    def _project_servers(self) -> dict[str, McpServer]:
        return load_project_servers(self._root)

    def _warn_about_project_file(self, agent: AgentSpec) -> None:
        if (self._root / PROJECT_FILE).is_file() and not mcp_names.is_denied(
            agent.disallowed_tools, "mcp__*"
        ):
            self._warn(
                f"An agent gets a server of {PROJECT_FILE} only if it names it in `tools`, "
                "or you pass --allow mcp__NAME."
            )

    async def _may_start(self, server: McpServer, supervisor: Supervisor) -> bool:
        if not server.from_project or _key(server) in self._connections:
            return True
        if await supervisor.permit(server.start_request(self._env)):
            return True
        self._warn(f"The MCP server {server.name!r} was not allowed, so its tools are not offered.")
        return False

    async def _start_and_list_tools(self, server: McpServer) -> list[McpTool]:
        from agentctl.tools.mcp.connection import McpConnection

        if self._is_closed:
            raise McpStartError(server.name, "the run has ended.")
        if _key(server) not in self._connections:
            settings = server.resolve(self._env)
            self._connections[_key(server)] = McpConnection(
                server.name, settings, self._root, self._env
            )
        connection = self._connections[_key(server)]
        offers, tools = server.parse().offers, await connection.tools()
        return list(wrap_tools(server, [tool for tool in tools if offers(tool.name)], connection))


def _key(server: McpServer) -> str:
    return repr((server.id, server.raw_settings))


def _has_every_tool(agent: AgentSpec) -> bool:
    return agent.tools is None or EVERY_TOOL in agent.tools


def _listed_mcp_tools(agent: AgentSpec) -> list[str]:
    """The agent's MCP rules. One with brackets grants nothing, since MCP tools take no scope."""
    entries = map(parse_rule, agent.tools or ())
    return [tool for tool, scope in entries if tool.startswith(mcp_names.PREFIX) and scope is None]


def _agent_has_tool(agent: AgentSpec, tool: McpTool) -> bool:
    is_listed = _has_every_tool(agent) or _matches_any(_listed_mcp_tools(agent), [tool])
    return is_listed and not mcp_names.is_denied(agent.disallowed_tools, tool.id)


def _matches_any(entries: Iterable[str], tools: list[McpTool]) -> bool:
    return any(mcp_names.matches_tool(entry, tool.id) for entry in entries for tool in tools)
