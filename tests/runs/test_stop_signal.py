"""Ctrl-C stops a run, whatever the run is doing at that moment."""

import asyncio
from contextlib import suppress
from functools import partial

import pytest

from agentctl.runs.stop_signal import StopSignal
from tests.support.cancellation import interrupt_at_turn


def is_cancelled(work):
    async def main():
        stop_signal = StopSignal()
        task = asyncio.create_task(work(stop_signal))
        stop_signal.attach(task)
        await asyncio.wait([task])
        return task.cancelled()

    return asyncio.run(main())


def test_an_interrupt_counts_while_a_timeout_is_being_handled():
    async def work(stop_signal):
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                try:
                    await asyncio.Event().wait()
                finally:
                    stop_signal.interrupt()
                    await asyncio.sleep(0.01)

    assert is_cancelled(work)


def test_a_second_interrupt_lets_the_cleanup_finish():
    cleaned = []

    async def work(stop_signal):
        try:
            stop_signal.interrupt()
            await asyncio.Event().wait()
        finally:
            stop_signal.interrupt()
            await asyncio.sleep(0.01)
            cleaned.append(True)

    assert is_cancelled(work)
    assert cleaned


# Enough turns to connect, get the answer and start the command.
@pytest.mark.parametrize("turn", range(1, 46))
def test_an_interrupt_at_any_turn_of_the_event_loop_stops_the_run(cli, turn):
    flow = 'Plan:"go" -> Bash:"sleep 300"'
    cli("run", "-e", flow, before=partial(interrupt_at_turn, turn), code=130)
