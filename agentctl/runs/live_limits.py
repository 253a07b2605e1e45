"""Changes the limits of a run that another process holds, or that is paused."""

import msgspec

from agentctl.core.errors import InvalidInput
from agentctl.core.settings import Limits
from agentctl.journal.orders import Order
from agentctl.journal.runs import RunRecord
from agentctl.journal.troubles import decoding
from agentctl.runs.history import is_live
from agentctl.runs.limits import RunLimits
from agentctl.runs.options import Options
from agentctl.runs.project import Project
from agentctl.runs.run import reopen
from agentctl.runs.stopping import wait_while
from agentctl.runtime.policy import Policy


def set_policy(project: Project, run: RunRecord, limits: Limits) -> Limits:
    """Gives the limits as they stand afterwards. A paused run keeps them for its resume."""
    if run.status == "completed":
        raise InvalidInput(f"Run {run.id} has completed, so no limit can touch it.")
    options = _stored_options(project, run)
    if limits == Limits():
        return options.limits.over(project.settings)
    RunLimits(limits, project).check_budget(Policy(limits), options.models.values())
    orders = project.journal.orders
    number = orders.give(run, Order(limits=limits))
    try:
        wait_while(run, lambda: number in orders.open(run) and is_live(project, run))
        if number in orders.open(run):
            with reopen(project, run):
                store_limits(project, run, limits)
    finally:
        orders.remove(number)
    return _stored_options(project, run).limits.over(project.settings)


def store_limits(project: Project, run: RunRecord, limits: Limits) -> Limits:
    """For a resume. Gives the limits as they stand afterwards."""
    options = _stored_options(project, run).updated(Options(limits=limits))
    project.journal.runs.store_options(run, msgspec.json.encode(options))
    return options.limits.over(project.settings)


def _stored_options(project: Project, run: RunRecord) -> Options:
    with decoding(run.id):
        return msgspec.json.decode(project.journal.runs.stored(run)[1], type=Options)
