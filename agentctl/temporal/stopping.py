"""Stops a workflow, also when there is no worker to hear of it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio.service import RPCError, RPCStatusCode

from agentctl.temporal.mirror import STOPPED, Handle
from agentctl.temporal.pending import is_at_work

STOP_SECONDS = 20
# Longer than a workflow's next move waits for a worker that has gone.
_PATIENCE_SECONDS = 3
_LOOK_SECONDS = 0.5


@contextmanager
def unless_closed() -> Iterator[None]:
    """A workflow may end at any moment. Its history then says how."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


async def stop(handle: Handle) -> None:
    """The server ends it by itself only while no worker holds a step, so no child is left."""
    with unless_closed():
        await handle.cancel()
        await asyncio.sleep(_PATIENCE_SECONDS)
        while is_at_work(await handle.describe()):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)
        await handle.terminate(reason=STOPPED)
