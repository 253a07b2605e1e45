"""One tool of an MCP server. Every call needs permission."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from agentctl.core.model import (
    PermissionRequest,
    Supervisor,
    ToolDefinition,
    ToolIntent,
    ToolResult,
)
from agentctl.permissions import mcp_names
from agentctl.system.disk import encodable
from agentctl.tools.context import require_permission
from agentctl.tools.mcp.config import McpServer
from agentctl.tools.mcp.schema import ListedTool
from agentctl.tools.output import truncate_middle

if TYPE_CHECKING:
    from agentctl.tools.mcp.connection import McpConnection


class McpTool(msgspec.Struct, frozen=True):
    id: str
    """What rules and agent files call it."""
    server: McpServer
    listed: ListedTool
    connection: "McpConnection"

    @property
    def definition(self) -> ToolDefinition:
        name = mcp_names.name_for_model(self.id)
        return ToolDefinition(name, self.listed.description, self.listed.parameters.schema)

    async def run(self, arguments: Mapping[str, Any], supervisor: Supervisor) -> ToolResult:
        server_names = self.listed.parameters.server_names
        sent = {server_names.get(name, name): value for name, value in arguments.items()}
        text = encodable(json.dumps(sent, indent=2, ensure_ascii=False))
        request = PermissionRequest(self.id, self.server.name, self.id, truncate_middle(text))
        await require_permission(supervisor, request)
        async with supervisor.running_command():
            supervisor.intend(ToolIntent())
            # Sent from the sanitized text, since invalid Unicode would crash the transport.
            return await self.connection.call(self.listed.name, json.loads(text))


def wrap_tools(
    server: McpServer, listing: Sequence[ListedTool], connection: "McpConnection"
) -> Iterator[McpTool]:
    """Gives each of a server's tools a unique id."""
    ids = [mcp_names.tool_id(server.id, tool.name) for tool in listing]
    for tool_id, tool in zip(ids, listing, strict=True):
        is_clash = ids.count(tool_id) > 1 and tool_id != f"{server.id}__{tool.name}"
        unique = mcp_names.with_hash_suffix(tool_id, tool.name) if is_clash else tool_id
        yield McpTool(unique, server, tool, connection)
