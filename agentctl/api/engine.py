"""What all `Agent` calls of a process share, on the background loop."""

import os
from collections.abc import Mapping
from functools import cache

import msgspec

from agentctl.api.background import background
from agentctl.core.events import Outcome
from agentctl.core.settings import Settings
from agentctl.models.pool import ModelPool
from agentctl.runtime.gate import Traffic
from agentctl.runtime.runtime import Runtime


class Engine:
    def __init__(self) -> None:
        self.runtime = Runtime()
        self.runtime.start()
        self.traffic = Traffic()
        self.refusals: dict[str, Outcome] = {}
        """By model, the last failure that every call would have met."""
        self._pools: dict[bytes, ModelPool] = {}
        background().closers.append(self._close)

    def models(self, settings: Settings, env: Mapping[str, str]) -> ModelPool:
        """Connections, and an embedded model, are kept for as long as their settings hold."""
        relevant = {
            k: v
            for k, v in env.items()
            if k.endswith(("_KEY", "_URL")) or k.startswith("AGENTCTL_")
        }
        key = msgspec.json.encode((settings.prices, ascii(sorted(relevant.items()))))
        if key not in self._pools:
            self._pools[key] = ModelPool(settings, env)
        return self._pools[key]

    async def _close(self) -> None:
        await self.runtime.close()
        for pool in self._pools.values():
            await pool.aclose()


def engine() -> Engine:
    return _engine_of(os.getpid())


@cache
def _engine_of(_process: int) -> Engine:
    """A forked child needs one of its own."""
    return Engine()
