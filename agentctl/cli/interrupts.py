"""SIGTERM and SIGHUP end a command as Ctrl-C does: with its cleanup, its last words and 130."""

import os
import signal
from types import FrameType

from agentctl.core.errors import ExitCode

GRACE_SECONDS = 10


def take_as_ctrl_c() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        # An ignored signal stays ignored: that is how nohup works.
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    # A terminal that closes hangs up twice, but who sends a second SIGTERM means it.
    signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else lambda *_: None)
    # Nobody is there to press Ctrl-C again, should a thread that reads input keep the process.
    signal.signal(signal.SIGALRM, lambda *_: os._exit(ExitCode.INTERRUPTED))
    signal.alarm(GRACE_SECONDS)
    # An event loop has a handler of its own, which cancels its tasks in good order.
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)
