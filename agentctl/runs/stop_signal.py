"""Cancels a run: on a signal, on a request from another process, or from another thread."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopSignal:
    def __init__(self) -> None:
        self._work: asyncio.Task[Any] | None = None
        self._has_cancelled = False
        self.is_set = False

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        """Interrupt on SIGINT, SIGTERM and SIGHUP. Only the main thread can handle signals."""
        is_main = threading.current_thread() is threading.main_thread()
        before = {
            number: signal.signal(number, lambda *_: self.interrupt())
            for number in _SIGNALS
            # An ignored signal stays ignored: that is how nohup works.
            if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def attach(self, work: "asyncio.Task[Any]") -> None:
        self._work, self._has_cancelled = work, False
        if self.is_set:
            self.cancel_once()

    def interrupt(self) -> None:
        self.is_set = True
        if self._work:
            with suppress(RuntimeError):  # Its loop has closed, and so it has ended.
                self._work.get_loop().call_soon_threadsafe(self.cancel_once)

    def cancel_once(self) -> None:
        """Cancels the work, from its own loop. A second time would cut its cleanup short."""
        # Not `Task.cancelling()`, which also counts a timeout inside the work.
        if self._work and not self._has_cancelled:
            self._has_cancelled = True
            self._work.cancel()
