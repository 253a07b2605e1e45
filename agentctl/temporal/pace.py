"""Spreads a burst of work over several workflow tasks."""

import asyncio

from temporalio import workflow

from agentctl.temporal.messages import PAYLOAD_BYTES

_MOVES = 600


class Pace:
    """One task may compute for two seconds, and all that it sends is one message of 4 MB."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._moves = self._bytes = 0

    async def make_room(self, size: int = 0) -> None:
        async with self._turn:
            if self._moves >= _MOVES or self._bytes + size > PAYLOAD_BYTES:
                await workflow.sleep(0.001)  # A timer fires in a later task.
                self._moves = self._bytes = 0
            self._moves += 1
            self._bytes += size
