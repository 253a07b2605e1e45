"""Acts on runs that belong to other processes."""

import time
from collections.abc import Callable, Sequence

import msgspec

from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.core.settings import Limits
from agentctl.journal.orders import Order
from agentctl.journal.runs import RunRecord
from agentctl.runs.history import POLL_SECONDS, find_run, is_live
from agentctl.runs.limits import RunLimits
from agentctl.runs.options import Options
from agentctl.runs.project import Project
from agentctl.runs.run import reopen
from agentctl.runtime.policy import Policy

_PATIENCE_SECONDS = 15


def stop_runs(project: Project, runs: Sequence[RunRecord]) -> list[RunRecord]:
    """Returns once each has ended, which a run does only after its child processes have."""
    orders = project.journal.orders
    given = [orders.give(run, Order(stop=True)) for run in runs]
    try:
        for run in runs:
            _wait(run, lambda: not is_live(project, run))  # noqa: B023
    finally:
        for number in given:
            orders.remove(number)
    return [find_run(project, run.id) for run in runs]


def set_policy(project: Project, run: RunRecord, limits: Limits) -> Limits:
    """Gives the limits as they stand afterwards. A paused run keeps them for its resume."""
    if run.status == "completed":
        raise InvalidInput(f"Run {run.id} has completed, so no limit can touch it.")
    options = stored_options(project, run)
    if limits == Limits():
        return options.limits.over(project.settings)
    RunLimits(limits, project).check_budget(Policy(limits), options.models.values())
    orders = project.journal.orders
    number = orders.give(run, Order(limits=limits))
    try:
        _wait(run, lambda: number not in orders.open(run) or not is_live(project, run))
        if number in orders.open(run):
            with reopen(project, run) as reopened:
                reopened.options = reopened.options.updated(Options(limits=limits))
                reopened.store_options()
    finally:
        orders.remove(number)
    return stored_options(project, run).limits.over(project.settings)


def stored_options(project: Project, run: RunRecord) -> Options:
    return msgspec.json.decode(project.journal.runs.stored(run)[1], type=Options)


def _wait(run: RunRecord, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise AgentctlError(
                f"Run {run.id} has not answered for {_PATIENCE_SECONDS} seconds.",
                "Its process may be suspended (Ctrl-Z). Killing it loses no finished step.",
            )
        time.sleep(POLL_SECONDS)
