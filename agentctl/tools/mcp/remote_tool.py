"""A server's tool, as one agent has it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from agentctl.core.model import ToolDefinition, ToolResult
from agentctl.core.supervision import Intent, Leave, Supervisor
from agentctl.tools.call import require
from agentctl.tools.mcp import names
from agentctl.tools.mcp.config import Server
from agentctl.tools.output import shortened
from agentctl.tools.patterns import encodable

if TYPE_CHECKING:
    from agentctl.tools.mcp.connection import Connection


@dataclass(frozen=True)
class RemoteTool:
    id: str
    """What rules and agent files call it."""
    server: Server
    listed: ToolDefinition
    connection: "Connection"

    @property
    def definition(self) -> ToolDefinition:
        return msgspec.structs.replace(self.listed, name=names.offered_name(self.id))

    async def run(self, arguments: Mapping[str, Any], supervisor: Supervisor) -> ToolResult:
        shown = encodable(json.dumps(dict(arguments), indent=2, ensure_ascii=False))
        await require(supervisor, Leave(self.id, self.server.name, self.id, shortened(shown)))
        supervisor.intend(Intent())
        # From the text, which is sure to be encodable: the transport would die of one that is not.
        return await self.connection.call(self.listed.name, json.loads(shown))


def remote_tools(
    server: Server, listing: Sequence[ToolDefinition], connection: "Connection"
) -> Iterator[RemoteTool]:
    ids = [names.tool_id(server.id, tool.name) for tool in listing]
    for tool_id, tool in zip(ids, listing, strict=True):
        is_clash = ids.count(tool_id) > 1 and tool_id != f"{server.id}__{tool.name}"
        unique = names.distinct(tool_id, tool.name) if is_clash else tool_id
        yield RemoteTool(unique, server, tool, connection)
