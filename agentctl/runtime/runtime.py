"""Agent types are factories; an instance is made by its first message and takes one at a time."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from agentctl.runtime.gate import Traffic
from agentctl.runtime.policy import Policy


class AgentId(NamedTuple):
    type: str
    key: str


class Actor(Protocol):
    async def on_message(self, message: Any) -> Any: ...


@dataclass(slots=True)
class _Instance:
    actor: Actor
    # A lock serves its waiters in order, which makes them the mailbox.
    mailbox: asyncio.Lock = field(default_factory=asyncio.Lock)


class Runtime:
    def __init__(self, policy: Policy) -> None:
        self.traffic = Traffic()
        self._policy = policy
        self._factories: dict[str, Callable[[], Actor]] = {}
        self._policies: dict[str, Policy] = {}
        self._instances: dict[AgentId, _Instance] = {}
        self._senders: set[asyncio.Task[Any]] = set()

    def register_agent_type(
        self, name: str, factory: Callable[[], Actor], policy: Policy | None = None
    ) -> None:
        if name in self._factories:
            raise ValueError(f"the agent type {name!r} is already registered")
        self._factories[name] = factory
        if policy:
            self._policies[name] = policy

    def has_agent_type(self, name: str) -> bool:
        return name in self._factories

    def policies(self, agent_type: str) -> list[Policy]:
        """The type's own first, so that its waiting deliveries hold none of the shared slots."""
        own = self._policies.get(agent_type)
        return [own, self._policy] if own else [self._policy]

    @asynccontextmanager
    async def slot(self, agent_type: str) -> AsyncIterator[None]:
        """Wait until each policy has room for one more delivery."""
        task = asyncio.current_task()
        assert task is not None
        self._senders.add(task)
        try:
            async with AsyncExitStack() as held:
                for policy in self.policies(agent_type):
                    await held.enter_async_context(policy.slots)
                yield
        finally:
            self._senders.discard(task)

    async def send_message(self, message: Any, recipient: AgentId) -> Any:
        if recipient not in self._instances:
            self._instances[recipient] = _Instance(self._factories[recipient.type]())
        instance = self._instances[recipient]
        async with instance.mailbox:
            return await instance.actor.on_message(message)

    def retire(self, agent: AgentId) -> None:
        """Forget an instance, so that memory follows the steps under way."""
        self._instances.pop(agent, None)

    async def close(self) -> None:
        """Cancel all that holds or waits for a slot, and wait until it has really stopped."""
        for task in self._senders:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._senders, return_exceptions=True)
        self._instances.clear()
