"""The tools of one agent, as a model sees and calls them."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.model import ToolDefinition, ToolResult
from agentctl.tools.access import FileAccess
from agentctl.tools.glob import GLOB, glob
from agentctl.tools.grants import EVERY_TOOL, grant_for, parse_entry
from agentctl.tools.grep import GREP, grep
from agentctl.tools.patterns import encodable
from agentctl.tools.read import READ, read
from agentctl.tools.tool import ToolError

TOOLS = {tool.name: tool for tool in (READ, GLOB, GREP)}
_RUN: dict[str, Callable[[Any, FileAccess], str]] = {"Read": read, "Glob": glob, "Grep": grep}


def missing_tools(agent: AgentSpec) -> list[str]:
    """The tools that the agent names and agentctl does not have."""
    names = dict.fromkeys(parse_entry(entry).tool for entry in agent.tools or ())
    return [name for name in names if name not in TOOLS and name != EVERY_TOOL]


class AgentToolbox:
    def __init__(
        self,
        agent: AgentSpec,
        root: Path,
        extra_dirs: Sequence[Path],
        on_call: Callable[[str, Mapping[str, Any], ToolResult], None],
        enabled: bool = True,
    ) -> None:
        self._root = root
        self._extra_dirs = extra_dirs
        self._on_call = on_call
        self._grants = {
            name: grant for name in TOOLS if enabled and (grant := grant_for(agent, name))
        }

    @property
    def definitions(self) -> Sequence[ToolDefinition]:
        return [TOOLS[name].definition for name in self._grants]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            text, ok = await asyncio.to_thread(self._run, name, arguments), True
        except ToolError as error:
            text, ok = str(error), False
        result = ToolResult(encodable(text), ok)
        self._on_call(name, arguments, result)
        return result

    def _run(self, name: str, arguments: Mapping[str, Any]) -> str:
        if name == "LS":
            name, arguments = GLOB.name, {"pattern": "*", "path": arguments.get("path")}
        if name not in self._grants:
            offered = ", ".join(self._grants) or "none"
            raise ToolError(f"Refused: {name} is not one of this agent's tools ({offered}).")
        tool = TOOLS[name]
        # Models write null for an argument that they mean to leave out.
        given = {key: value for key, value in arguments.items() if value is not None}
        try:
            parsed = msgspec.convert(given, tool.arguments, strict=False)
            access = FileAccess(self._root, self._extra_dirs, self._grants[name])
            return _RUN[name](parsed, access)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            raise ToolError(f"Bad arguments for {name}: {error}") from error
        except OSError as error:
            raise ToolError(f"{name} failed: {error.strerror}.") from error
