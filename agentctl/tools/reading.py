"""Runs a tool that only reads: off the event loop, and with leave for a guarded file."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from agentctl.core.model import ToolResult
from agentctl.tools.access import FileAccess, NeedsLeave
from agentctl.tools.call import Call


def reading(look: Callable[[Any, FileAccess], str]) -> Callable[[Any, Call], Awaitable[ToolResult]]:
    async def run(arguments: Any, call: Call) -> ToolResult:
        access = call.files()
        try:
            while True:
                try:
                    text = await asyncio.to_thread(look, arguments, access)
                except NeedsLeave as needed:
                    await call.require(needed.leave)
                    access.permit(needed.path)
                else:
                    return ToolResult(text, memo=access.shown)
        finally:
            access.abandoned.set()

    return run
