"""Brings the journal up to date with runs on Temporal, and steers them from outside."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from temporalio.client import Client

from agentctl.core.errors import AgentctlError
from agentctl.core.events import Event
from agentctl.core.settings import Limits
from agentctl.journal.links import Link
from agentctl.runs import locks
from agentctl.runs.project import Project
from agentctl.temporal import messages, pending, stopping
from agentctl.temporal.connection import connect, explained
from agentctl.temporal.mirror import Mirror
from agentctl.temporal.server import Server, server_of

T = TypeVar("T")


@dataclass
class Sighting:
    in_flight: list[Event] = field(default_factory=list)
    """What is known of the steps that the journal does not have yet."""
    warnings: list[str] = field(default_factory=list)


class Watch:
    """`flags` holds what the journal does not keep, such as an API key."""

    def __init__(self, project: Project, flags: Server) -> None:
        self._project = project
        self._flags = flags
        self._runner = asyncio.Runner()
        self._clients: dict[Server, Client] = {}
        self._mirrors: dict[str, Mirror] = {}

    def close(self) -> None:
        self._runner.close()

    def refresh(self, link: Link) -> Sighting:
        return self._runner.run(self._with(link, lambda mirror: self._refresh(link, mirror)))

    def stop(self, links: Sequence[Link]) -> None:
        """All at once. Returns when each has ended, and its child processes with it."""

        async def stop_all() -> list[BaseException | None]:
            stops = (self._stop(link) for link in links)
            return await asyncio.gather(*stops, return_exceptions=True)

        for error in filter(None, self._runner.run(stop_all())):
            raise error

    def set_limits(self, link: Link, limits: Limits) -> None:
        order = messages.Order(limits=limits)
        self._runner.run(self._with(link, lambda it: it.handle.signal(messages.ORDER, order)))

    def on_server(self, server: Server, work: Callable[[Client], Awaitable[T]]) -> T:
        return self._runner.run(self._on_server(server, work))

    async def _on_server(self, server: Server, work: Callable[[Client], Awaitable[T]]) -> T:
        with explained(server):
            if server not in self._clients:
                self._clients[server] = await connect(server, self._project.env)
            return await work(self._clients[server])

    async def _with(self, link: Link, work: Callable[[Mirror], Awaitable[T]]) -> T:
        def mirror(client: Client) -> Mirror:
            if link.workflow not in self._mirrors:
                handle = client.get_workflow_handle(link.workflow)
                self._mirrors[link.workflow] = Mirror(self._project, link, handle)
            return self._mirrors[link.workflow]

        server = server_of(link.server, self._flags)
        return await self._on_server(server, lambda client: work(mirror(client)))

    async def _refresh(self, link: Link, mirror: Mirror) -> Sighting:
        description = None
        with stopping.unless_closed():
            description = await mirror.handle.describe()
        if description is None:
            if not locks.is_held(self._project, link.run.id):  # Else it is only being started.
                mirror.give_up()
            return Sighting()
        length = description.history_length
        raw = description.raw_description
        if (
            length > link.position
            or raw.pending_activities
            or raw.HasField("pending_workflow_task")
        ):
            await mirror.read_to(length)
        if mirror.is_closed:
            del self._mirrors[link.workflow]
            return Sighting()
        server = server_of(link.server, self._flags)
        queues = pending.awaited_queues(description, mirror)
        warnings = await pending.missing_workers(self._clients[server], server, queues)
        warnings += [mirror.fault] if mirror.fault else []
        return Sighting(pending.in_flight(description, mirror), warnings)

    async def _stop(self, link: Link) -> None:
        async def stop(mirror: Mirror) -> None:
            works = (stopping.stop(mirror.handle), mirror.read_to_the_end())
            stopper, reader = map(asyncio.create_task, works)
            try:
                async with asyncio.timeout(stopping.STOP_SECONDS):
                    await asyncio.wait([stopper, reader], return_when=asyncio.FIRST_COMPLETED)
                    if stopper.done():
                        stopper.result()
                    await reader
            except TimeoutError:
                raise AgentctlError(
                    f"Run {link.run.id} is told to stop, and a worker is still at a step.",
                    "It starts no further step. `agentctl ps` shows when it has ended.",
                ) from None
            finally:
                stopper.cancel()
                reader.cancel()

        await self._with(link, stop)
