"""The gate and the supervisor of a call that belongs to no run."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from agentctl.core.model import ToolResult, Usage
from agentctl.core.supervision import Intent, Leave, Ticket


class OpenGate:
    """Admits everything, and is its own ticket."""

    has_budget = False
    dollars = attempts = None

    async def back_off(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def admit(self, worst: Usage | None) -> AbstractAsyncContextManager[Ticket]:
        return nullcontext(self)

    def settle(self, usage: Usage) -> None:
        """There is no budget to charge."""

    def overloaded(self, wait: float) -> None:
        """There are no other requests to hold back."""


class NoSupervisor:
    """Grants nothing, and keeps no journal."""

    async def permit(self, leave: Leave) -> bool:
        return False

    async def ask_user(self, question: str) -> str | None:
        return None

    def intend(self, intent: Intent) -> None:
        pass

    def tool_ran(self, name: str, arguments: dict[str, Any], result: ToolResult) -> None:
        pass
