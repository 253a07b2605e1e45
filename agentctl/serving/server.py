"""Puts the parts of `serve` together, and runs them until a signal comes."""

import asyncio
import logging
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from urllib.parse import urlsplit

import uvicorn

from agentctl.serving.admission import Verifier
from agentctl.serving.answering import Answerer, Log
from agentctl.serving.doorway import Doorway
from agentctl.serving.nonces import Nonces
from agentctl.serving.roster import Roster
from agentctl.serving.routes import STREAM_GRACE_SECONDS, Routes
from agentctl.serving.site import Site
from agentctl.serving.tasks import OPEN_TASKS, Board


@asynccontextmanager
async def application(roster: Roster, site: Site, log: Log) -> AsyncIterator[tuple[Doorway, Board]]:
    async with AsyncExitStack() as stack:
        verifier = None
        if site.key:
            nonces = stack.enter_context(closing(Nonces()))
            verifier = Verifier(site.key, nonces, urlsplit(site.url or "").path)
        answerer = Answerer(roster, site.key, log)
        stack.push_async_callback(answerer.aclose)
        await answerer.prepare()
        routes = Routes(roster, site, answerer, log)
        stack.push_async_callback(routes.aclose)
        stack.push_async_callback(routes.board.stop)
        yield Doorway(routes.app, verifier, log), routes.board


class _Server(uvicorn.Server):
    def __init__(self, app: Doorway, board: Board, on_ready: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            server_header=False,
            limit_concurrency=2 * OPEN_TASKS,
            timeout_graceful_shutdown=STREAM_GRACE_SECONDS + 2,
        )
        super().__init__(config)
        self._board = board
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # First, so that those who wait for an answer are told why none comes.
        await self._board.stop()
        await super().shutdown(sockets)


def serve(
    roster: Roster, site: Site, listener: socket.socket, on_ready: Callable[[], None], log: Log
) -> list[int]:
    """Gives the signals that stopped it."""
    caught: list[int] = []

    async def run() -> None:
        async with application(roster, site, log) as (app, board):
            server = _Server(app, board, on_ready)

            def stop(number: int, _: object) -> None:
                caught.append(number)
                server.should_exit = True

            # uvicorn raises the signal anew when it is done, which would cut the closing short.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, stop)
            if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As under `nohup`.
                signal.signal(signal.SIGHUP, stop)
            await server.serve([listener])

    # It logs a traceback for each malformed request, of which the caller is told anyway.
    logging.getLogger("a2a").setLevel(logging.CRITICAL)
    asyncio.run(run())
    return caught
