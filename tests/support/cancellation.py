"""Cancels work at a chosen turn of the event loop, so that a test can try every turn."""

import asyncio
import selectors
import signal

_MAX_SECONDS = 30


class _CountingSelector(selectors.DefaultSelector):
    """A loop calls `select` once in each turn."""

    def __init__(self, turns, action):
        super().__init__()
        self._turns_left = turns
        self._action = action

    def select(self, timeout=None):
        self._turns_left -= 1
        if self._turns_left == 0:
            self._action()
            timeout = 0
        return super().select(timeout)


def interrupt_at_turn(turn):
    """Ctrl-C for an agentctl process, through `Cli`'s `before=`."""
    asyncio.events.new_event_loop = lambda: asyncio.SelectorEventLoop(
        _CountingSelector(turn, lambda: signal.raise_signal(signal.SIGINT))
    )


def cancel_at_turn(turn, work):
    """Runs the coroutine, and checks that it stops when cancelled. False if it had ended before."""
    was_running = False

    def cancel():
        nonlocal was_running
        was_running = task.cancel()

    # One more, so that the coroutine has started.
    loop = asyncio.SelectorEventLoop(_CountingSelector(turn + 1, cancel))
    task = loop.create_task(work)
    try:
        loop.run_until_complete(asyncio.wait([task], timeout=_MAX_SECONDS))
    finally:
        loop.close()
    assert task.done(), f"it hangs when cancelled at turn {turn}"
    if was_running:
        assert task.cancelled(), f"the cancellation at turn {turn} was lost: {task}"
    else:
        task.result()
    return was_running
