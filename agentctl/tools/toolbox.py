"""The tools of one step: lists them for the model, and validates and dispatches its calls."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.guards import Guards
from agentctl.core.model import Supervisor, ToolDefinition, ToolIntent, ToolResult
from agentctl.core.tool_names import READ_TOOLS, TOOL_ALIASES
from agentctl.permissions.grants import Grant, grant_for
from agentctl.system.disk import encodable
from agentctl.tools.ask_user import ASK_USER
from agentctl.tools.bash import BASH
from agentctl.tools.context import ToolContext
from agentctl.tools.file_changes import recover_change, remove_draft
from agentctl.tools.files import EDIT, MULTI_EDIT, READ, WRITE
from agentctl.tools.mcp.tool import McpTool
from agentctl.tools.read_tracker import ReadTracker
from agentctl.tools.search import GLOB, GREP
from agentctl.tools.shell import Shell
from agentctl.tools.tool import Tool, ToolError
from agentctl.tools.web_fetch import WEB_FETCH

BUILTIN_TOOLS = {
    tool.name: tool for tool in (READ, GLOB, GREP, WRITE, EDIT, BASH, WEB_FETCH, ASK_USER)
}
_INTERRUPTED = (
    "The run was interrupted during this call, which may or may not have taken effect. "
    "Check before you repeat it."
)


class StepToolbox:
    def __init__(
        self,
        agent: AgentSpec,
        root: Path,
        extra_dirs: Sequence[Path],
        shell: Shell,
        supervisor: Supervisor,
        read_tracker: ReadTracker,
        mcp_tools: Sequence[McpTool],
        guards: Guards,
    ) -> None:
        self.root = root
        """The real path of the working folder."""
        self.read_only_dirs: list[Path] = []
        """Real folders outside the workspace that may be read. A loaded skill adds its own."""
        self._supervisor = supervisor
        self.mcp_tools = {tool.definition.name: tool for tool in mcp_tools}
        """By the names that the model sees."""
        self._shell = shell
        self._read_tracker = read_tracker
        self._drafts: dict[str, list[Path]] = {}
        self._agent = agent
        self._guards = guards
        self._new_context = partial(ToolContext, root, extra_dirs, shell, supervisor, read_tracker)
        self._tools: dict[str, Tool] = {}
        self._contexts: dict[str, ToolContext] = {}
        self.add(*BUILTIN_TOOLS.values())

    def add(self, *tools: Tool | None) -> None:
        """Offers those of the tools that the agent has. None is skipped."""
        if self._agent.tools == ():
            return
        for tool in filter(None, tools):
            if grant := grant_for(self._agent, tool.name):
                self._tools[tool.name] = tool
                readable = self.read_only_dirs if tool.name in (*READ_TOOLS, BASH.name) else ()
                self._contexts[tool.name] = self._new_context(
                    grant, read_only_dirs=readable, guards=self._guards
                )

    @property
    def definitions(self) -> Sequence[ToolDefinition]:
        builtin = [
            self._definition(name, context.grant) for name, context in self._contexts.items()
        ]
        return builtin + [tool.definition for tool in self.mcp_tools.values()]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            result = await self._run(name, arguments)
        except ToolError as error:
            result = ToolResult(str(error), ok=False)
        # A draft that `recover` found is proof of an unfinished call until that call is repeated.
        for draft in self._drafts.pop(_file_changed_by(name, arguments), ()):
            remove_draft(draft)
        self._read_tracker.update(result.memo)
        memo = self._read_tracker.with_start_time(result.memo)
        return ToolResult(encodable(result.text), result.ok, memo, result.attachments)

    def replayed(self, name: str, arguments: Mapping[str, Any], result: ToolResult) -> None:
        """Takes note of a call whose result is replayed from the journal."""
        self._read_tracker.update(result.memo)
        if result.ok and (tool := self._tools.get(name)) and tool.replayed:
            tool.replayed(arguments)

    def recover(
        self, name: str, arguments: Mapping[str, Any], intent: ToolIntent
    ) -> ToolResult | None:
        """The result of a call that a crash interrupted; None if it certainly had no effect."""
        context = self._contexts.get(TOOL_ALIASES.get(name, name))
        if not (context and (file := _file_changed_by(name, arguments))):
            return ToolResult(_INTERRUPTED, ok=False)
        drafts = self._drafts.setdefault(file, [])
        try:
            result = recover_change(file, intent.evidence, context.file_access(), drafts)
        except (ToolError, OSError, ValueError):
            return ToolResult(_INTERRUPTED, ok=False)
        if result:
            self._read_tracker.update(result.memo)
        return result

    async def _run(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        if mcp_tool := self.mcp_tools.get(name):
            return await mcp_tool.run(arguments, self._supervisor)
        context = self._contexts.get(TOOL_ALIASES.get(name, name))
        if context is None:
            offered = ", ".join(tool.name for tool in self.definitions) or "none"
            raise ToolError(f"Refused: {name} is not one of this agent's tools ({offered}).")
        if name == "LS":
            name, arguments = GLOB.name, {"pattern": "*", "path": arguments.get("path")}
        tool = MULTI_EDIT if name == MULTI_EDIT.name else self._tools[TOOL_ALIASES.get(name, name)]
        try:
            parsed = msgspec.convert(_without_nulls(arguments), tool.arguments, strict=False)
            return await tool.run(parsed, context)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            raise ToolError(f"Bad arguments for {name}: {error}") from error
        except OSError as error:
            raise ToolError(f"{name} failed: {error.strerror or error}.") from error

    def _definition(self, name: str, grant: Grant) -> ToolDefinition:
        definition = self._tools[name].definition
        notes = (
            definition.description,
            self._shell.description if name == BASH.name else "",
            f"You have it only for: {', '.join(grant.only)}." if grant.only else "",
        )
        return msgspec.structs.replace(definition, description=" ".join(filter(None, notes)))


def _file_changed_by(name: str, arguments: Mapping[str, Any]) -> str:
    """The path that a call changes; empty for a tool that changes no file."""
    is_change = TOOL_ALIASES.get(name, name) in (WRITE.name, EDIT.name)
    return str(arguments.get("file_path")) if is_change else ""


def _without_nulls(value: Any) -> Any:
    """Drops nulls, which models write for arguments that they mean to leave out."""
    if isinstance(value, Mapping):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
