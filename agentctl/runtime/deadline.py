"""A call's timeout. Waiting for a person, a rate, a retry or a budget does not use it up."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext


class Deadline:
    def __init__(
        self,
        seconds: float | None = None,
        on_wait: Callable[[bool], None] | None = None,
        outer: "Deadline | None" = None,
    ) -> None:
        """`outer` is that of a call that waits for this one. It is suspended along with this."""
        self._outer = outer
        self.seconds = seconds
        self.excluded_seconds = 0.0
        """Seconds that went into loading the model, which say nothing of the agent."""
        self._on_wait = on_wait or (lambda waiting: None)
        self._timeout: asyncio.Timeout | None = None

    @property
    def expired(self) -> bool:
        return self._timeout is not None and self._timeout.expired()

    def running(self) -> AbstractAsyncContextManager[object]:
        if self.seconds is None:
            return nullcontext()
        self._timeout = asyncio.timeout(self.seconds)
        return self._timeout

    @contextmanager
    def suspended(self, *, is_waiting: bool = True) -> Iterator[None]:
        timeout, now = self._timeout, asyncio.get_running_loop().time
        when = timeout.when() if timeout and not timeout.expired() else None
        left = None if when is None else when - now()
        if timeout and left is not None:
            timeout.reschedule(None)
        began = now()
        if is_waiting:
            self._on_wait(True)
        try:
            with self._outer.suspended(is_waiting=is_waiting) if self._outer else nullcontext():
                yield
        finally:
            if timeout and left is not None:
                timeout.reschedule(now() + left)
            if is_waiting:
                self._on_wait(False)
            else:
                self.excluded_seconds += now() - began
