"""The event loop that carries `Agent` calls, whichever thread or loop they are made from."""

import asyncio
import atexit
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from agentctl.api.threads import carried_context

T = TypeVar("T")

_EXIT_SECONDS = 5
_starting = threading.Lock()


class Background:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="agentctl", daemon=True)
        self._thread.start()
        self.closers: list[Callable[[], Awaitable[None]]] = []
        """Awaited when the interpreter exits, so that no child process is left behind."""
        self._process = os.getpid()
        atexit.register(self._exit)

    @property
    def is_here(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, work: Coroutine[Any, Any, T]) -> "Future[T]":
        return carried_context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def _exit(self) -> None:
        async def close() -> None:
            for closer in self.closers:
                await closer()

        if os.getpid() == self._process:
            with suppress(TimeoutError):
                self.submit(close()).result(_EXIT_SECONDS)


def background() -> Background:
    with _starting:
        return _of_process(os.getpid())


@cache
def _of_process(_process: int) -> Background:
    """A forked child has none of its parent's threads."""
    return Background()
