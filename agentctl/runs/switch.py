"""Stops a run: on a signal, on an order from another process, or from another thread."""

import asyncio
import signal
import threading
from contextlib import suppress
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopSwitch:
    def __init__(self) -> None:
        self._work: asyncio.Task[Any] | None = None
        self._thrown = False

    def connect(self, work: "asyncio.Task[Any]") -> None:
        """Signals are taken only on the main thread, which is the command line's."""
        self._work = work
        if self._thrown:
            self._cancel()
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            # An ignored signal stays ignored: that is how nohup works.
            if signal.getsignal(number) is not signal.SIG_IGN:
                work.get_loop().add_signal_handler(number, self._cancel)

    def interrupt(self) -> None:
        self._thrown = True
        if self._work:
            with suppress(RuntimeError):  # Its loop has closed, and so it has ended.
                self._work.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        # A second Ctrl-C must not cut short the ending of child processes.
        if self._work and not self._work.cancelling():
            self._work.cancel()
