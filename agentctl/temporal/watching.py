"""Brings the journal up to date with runs on Temporal, and steers them from outside."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from agentctl.core.errors import AgentctlError
from agentctl.core.events import Event, RunEnded
from agentctl.core.settings import Limits
from agentctl.journal.links import Link
from agentctl.runs import locks
from agentctl.runs.project import Project
from agentctl.temporal import messages
from agentctl.temporal.connection import connect, explained
from agentctl.temporal.following import STOP_SECONDS
from agentctl.temporal.mirror import Handle, mirrored, under_way
from agentctl.temporal.server import Server

T = TypeVar("T")

_GONE = "Temporal has no workflow for it: it never started, or is past the retention period."


class Watch:
    """`flags` holds what the journal does not keep, such as an API key."""

    def __init__(self, project: Project, flags: Server) -> None:
        self._project = project
        self._flags = flags
        self._runner = asyncio.Runner()
        self._clients: dict[Server, Client] = {}

    def close(self) -> None:
        self._runner.close()

    def refresh(self, link: Link) -> list[Event]:
        """Gives what is known of the steps in flight, which the journal does not have yet."""
        return self._with(link, lambda handle: self._refresh(link, handle))

    def stop(self, link: Link) -> None:
        async def stop(handle: Handle) -> None:
            await handle.cancel()
            try:
                async with asyncio.timeout(STOP_SECONDS):
                    async for _ in mirrored(self._project, link, handle, wait=True):
                        pass
            except TimeoutError:
                raise AgentctlError(
                    f"Run {link.run.id} is told to stop, and no worker has answered.",
                    "It stops as soon as one is there, and starts no further step.",
                ) from None

        self._with(link, stop)

    def set_limits(self, link: Link, limits: Limits) -> None:
        self._with(
            link, lambda handle: handle.signal(messages.ORDER, messages.Order(limits=limits))
        )

    def on_server(self, server: Server, work: Callable[[Client], Awaitable[T]]) -> T:
        async def connected() -> T:
            if server not in self._clients:
                self._clients[server] = await connect(server, self._project.env)
            return await work(self._clients[server])

        with explained(server):
            return self._runner.run(connected())

    def _with(self, link: Link, work: Callable[[Handle], Awaitable[T]]) -> T:
        server = server_of(link, self._flags)
        return self.on_server(
            server, lambda client: work(client.get_workflow_handle(link.workflow))
        )

    async def _refresh(self, link: Link, handle: Handle) -> list[Event]:
        try:
            description = await handle.describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            if not locks.is_held(self._project, link.run.id):  # Else it is only being started.
                ended = RunEnded("interrupted", _GONE, time=time.time())
                self._project.journal.links.append(link, link.position + 1, [ended], closes=True)
            return []
        reported: set[str] = set()
        if description.history_length > link.position:
            async for news in mirrored(self._project, link, handle, wait=False):
                if news.position > description.history_length:
                    reported.update(getattr(event, "key", "") for event in news.events)
        return [each for each in under_way(description) if getattr(each, "key", "") not in reported]


def server_of(link: Link, flags: Server) -> Server:
    """A run stays with its own server, whichever the flags name."""
    stored = Server.from_store(link.server)
    place = Server(address=stored.address, namespace=stored.namespace, task_queue=stored.queue)
    return place.over(flags.over(stored))
