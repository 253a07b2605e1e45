"""The context that a built-in tool runs in, and how it asks for permission."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from agentctl.core.guards import NO_GUARDS, Guards
from agentctl.core.model import PermissionRequest, Supervisor, ToolResult
from agentctl.permissions.grants import Grant
from agentctl.tools.file_access import FileAccess, PermissionRequired
from agentctl.tools.read_tracker import ReadTracker
from agentctl.tools.shell import Shell
from agentctl.tools.tool import ToolError


class ToolContext(msgspec.Struct, frozen=True):
    """What one tool of one step may use. `grant` holds the agent's limits on that tool."""

    root: Path
    extra_dirs: Sequence[Path]
    shell: Shell
    supervisor: Supervisor
    read_tracker: ReadTracker
    grant: Grant
    read_only_dirs: Sequence[Path] = ()
    """Further folders to read. It is empty for a tool that changes files."""
    guards: Guards = NO_GUARDS

    def file_access(self) -> FileAccess:
        return FileAccess(
            self.root, [*self.extra_dirs, *self.read_only_dirs], self.grant, self.guards.ask
        )

    async def require_permission(self, request: PermissionRequest) -> None:
        await require_permission(self.supervisor, request)


async def require_permission(supervisor: Supervisor, request: PermissionRequest) -> None:
    """Raises ToolError unless an `--allow` rule or the user permits the request."""
    if not await supervisor.permit(request):
        raise ToolError(
            f"Permission denied: the user did not allow {request.tool} for {request.subject}. "
            "Do not try to get the same result in another way."
        )


def read_only(
    function: Callable[[Any, FileAccess], ToolResult | str],
) -> Callable[[Any, ToolContext], Awaitable[ToolResult]]:
    """Wraps a tool that only reads: it runs in a thread, and a guarded file needs permission."""

    async def run(arguments: Any, context: ToolContext) -> ToolResult:
        access = context.file_access()
        try:
            while True:
                try:
                    result = await asyncio.to_thread(function, arguments, access)
                except PermissionRequired as required:
                    await context.require_permission(required.request)
                    access.allow(required.path)
                else:
                    result = ToolResult(result) if isinstance(result, str) else result
                    return msgspec.structs.replace(result, memo=access.read_hashes)
        finally:
            access.cancelled.set()

    return run
