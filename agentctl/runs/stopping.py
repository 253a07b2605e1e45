"""Stops runs that belong to other processes."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from agentctl.core.errors import AgentctlError
from agentctl.journal.orders import Order
from agentctl.journal.runs import RunRecord
from agentctl.runs.history import POLL_SECONDS, find_run, is_live
from agentctl.runs.project import Project

_PATIENCE_SECONDS = 15


def stop_runs(project: Project, runs: Sequence[RunRecord]) -> list[RunRecord]:
    """Returns once each has ended, which a run does only after its child processes have."""
    orders = project.journal.orders
    given = [orders.give(run, Order(stop=True)) for run in runs]
    try:
        for run in runs:
            wait_while(run, partial(is_live, project, run))
    finally:
        for number in given:
            orders.remove(number)
    return [find_run(project, run.id) for run in runs]


def wait_while(run: RunRecord, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while condition():
        if time.monotonic() > deadline:
            raise AgentctlError(
                f"Run {run.id} has not answered for {_PATIENCE_SECONDS} seconds.",
                "Its process may be suspended (Ctrl-Z). Killing it loses no finished step.",
            )
        time.sleep(POLL_SECONDS)
