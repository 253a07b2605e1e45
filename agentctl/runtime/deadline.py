"""A step's timeout. Waiting for a person, a rate or a budget does not use it up."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Deadline:
    def __init__(self) -> None:
        self._timeout: asyncio.Timeout | None = None

    @asynccontextmanager
    async def after(self, seconds: float | None) -> AsyncIterator[None]:
        async with asyncio.timeout(seconds) as self._timeout:
            yield

    @contextmanager
    def suspended(self) -> Iterator[None]:
        timeout, now = self._timeout, asyncio.get_running_loop().time
        when = timeout.when() if timeout and not timeout.expired() else None
        if timeout is None or when is None:
            yield
            return
        left = when - now()
        timeout.reschedule(None)
        try:
            yield
        finally:
            timeout.reschedule(now() + left)
