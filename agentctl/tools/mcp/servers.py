"""The MCP servers of one run: which an agent gets, and when they start."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentctl.core.agent import AgentSpec
from agentctl.core.supervision import Supervisor
from agentctl.tools.grants import EVERY_TOOL, parse_entry
from agentctl.tools.mcp import names
from agentctl.tools.mcp.config import (
    PROJECT_FILE,
    Server,
    ServerFailed,
    project_servers,
    servers_in,
)
from agentctl.tools.mcp.remote_tool import RemoteTool, remote_tools
from agentctl.tools.rules import Rules

if TYPE_CHECKING:
    from agentctl.tools.mcp.connection import Connection


class Servers:
    def __init__(
        self,
        root: Path,
        env: Mapping[str, str],
        rules: Rules,
        own: Mapping[str, Mapping[str, Any]],
        warn: Callable[[str], None],
    ) -> None:
        self._root = root
        self._env = env
        self._rules = rules
        self._own = servers_in(own, is_projects=False)
        self._warn = warn
        self._connections: dict[str, Connection] = {}
        self._is_closed = False

    def wanted_by(self, agent: AgentSpec) -> list[Server]:
        """Raises InvalidInput if the description of one of them is broken."""
        # An agent that has every tool gets a project's server only once that is granted, so
        # that the mere presence of `.mcp.json` neither asks nor pauses.
        implied = [*self._own, *self._rules.mcp_servers] if _has_every_tool(agent) else []
        entries = [
            e for e in (*_named(agent), *implied) if not _is_denied(agent, names.split(e)[0])
        ]
        needs_project = any(names.split(entry)[0] not in self._own for entry in entries)
        # The user's own win, so that a project cannot pose as a server that they have granted.
        known = {**(self._projects if needs_project else {}), **self._own}
        wanted = [
            server
            for server in known.values()
            if any(names.reaches(entry, server.id) for entry in entries)
            and not _is_denied(agent, server.id)
        ]
        for server in wanted:
            server.parse()
        return wanted

    async def tools_for(self, agent: AgentSpec, supervisor: Supervisor) -> list[RemoteTool]:
        wanted = self.wanted_by(agent)
        if _has_every_tool(agent) and not any(server.is_projects for server in wanted):
            self._mention_project_file(agent)
        # All leave first, so that the servers start side by side and a pause finds none starting.
        permitted = [server for server in wanted if await self._may_start(server, supervisor)]
        outcomes = await asyncio.gather(*map(self._tools_of, permitted), return_exceptions=True)
        tools: list[RemoteTool] = []
        for server, outcome in zip(permitted, outcomes, strict=True):
            named = [entry for entry in _named(agent) if names.reaches(entry, server.id)]
            if isinstance(outcome, ServerFailed) and not named:
                self._warn(f"{outcome}\nAgents that do not name it go on without it.")
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                for entry in named:
                    if not _any_included([entry], outcome):
                        self._warn(f"The MCP server {server.name!r} has nothing for {entry}.")
                tools += (tool for tool in outcome if _has(agent, tool))
        return tools

    async def aclose(self) -> None:
        self._is_closed = True
        await asyncio.gather(*(connection.aclose() for connection in self._connections.values()))

    @cached_property
    def _projects(self) -> dict[str, Server]:
        return project_servers(self._root)

    def _mention_project_file(self, agent: AgentSpec) -> None:
        if (self._root / PROJECT_FILE).is_file() and not _is_denied(agent, "mcp__*"):
            self._warn(
                f"An agent gets a server of {PROJECT_FILE} only if it names it in `tools`, "
                "or you pass --allow mcp__NAME."
            )

    async def _may_start(self, server: Server, supervisor: Supervisor) -> bool:
        if not server.is_projects or server.id in self._connections:
            return True
        if await supervisor.permit(server.leave_to_start(self._env)):
            return True
        self._warn(f"The MCP server {server.name!r} was not allowed, so its tools are not offered.")
        return False

    async def _tools_of(self, server: Server) -> list[RemoteTool]:
        from agentctl.tools.mcp.connection import Connection

        if self._is_closed:
            raise ServerFailed(server.name, "the run has ended.")
        if server.id not in self._connections:
            launch = server.resolve(self._env)
            self._connections[server.id] = Connection(server.name, launch, self._root, self._env)
        connection = self._connections[server.id]
        return list(remote_tools(server, await connection.tools(), connection))


def _has_every_tool(agent: AgentSpec) -> bool:
    return agent.tools is None or EVERY_TOOL in agent.tools


def _named(agent: AgentSpec) -> list[str]:
    """An entry with brackets grants nothing, since no MCP tool takes a pattern."""
    entries = map(parse_entry, agent.tools or ())
    return [tool for tool, scope in entries if tool.startswith(names.PREFIX) and scope is None]


def _denials(agent: AgentSpec) -> list[str]:
    tools = (parse_entry(entry).tool for entry in agent.disallowed_tools)
    return ["mcp__*" if tool == EVERY_TOOL else tool for tool in tools]


def _is_denied(agent: AgentSpec, server: str) -> bool:
    """As a whole."""
    return any(
        names.reaches(entry, server) and names.split(entry)[1] == "*" for entry in _denials(agent)
    )


def _has(agent: AgentSpec, tool: RemoteTool) -> bool:
    is_listed = _has_every_tool(agent) or _any_included(_named(agent), [tool])
    return is_listed and not _any_included(_denials(agent), [tool])


def _any_included(entries: Iterable[str], tools: list[RemoteTool]) -> bool:
    return any(names.includes(entry, tool.id) for entry in entries for tool in tools)
